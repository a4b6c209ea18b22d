// SPDX-License-Identifier: GPL-2.0-or-later
// Usage: node service.js PORT REDIS_PORT
// An HTTP service on loopback. A request makes four calls to redis, one after the other. /parallel instead gives two
// threads of Node's pool a job of some milliseconds each.
"use strict";

const { pbkdf2 } = require("node:crypto");
const { createServer } = require("node:http");
const { promisify } = require("node:util");
const { createClient } = require("redis");

const HASH_ROUNDS = 40000;
const [port, redisPort] = process.argv.slice(2).map(Number);
const redis = createClient({ socket: { host: "127.0.0.1", port: redisPort } });

async function small(key) {
  const visits = await redis.incr(`visits:${key}`);
  const last = await redis.get(`last:${key}`);
  await redis.set(`last:${key}`, String(Date.now()));
  return { visits, last, all: await redis.incr("visits") };
}

async function parallel(key) {
  const hashes = ["one", "other"].map((salt) => promisify(pbkdf2)(key, salt, HASH_ROUNDS, 16, "sha256"));
  return (await Promise.all(hashes)).map((hash) => hash.toString("hex"));
}

const server = createServer(async (request, response) => {
  const [path, key = ""] = request.url.split("?key=");
  response.end(`${JSON.stringify(await (path === "/parallel" ? parallel : small)(key.slice(-3)))}.\n`);
});
// Most of the client's connections lie unused until a peak.
server.keepAliveTimeout = server.headersTimeout = server.requestTimeout = 0;
redis.connect().then(() => server.listen(port, "127.0.0.1"));
