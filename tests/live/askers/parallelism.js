// SPDX-License-Identifier: GPL-2.0-or-later
const fs = require("fs");
const os = require("os");

while (!/Cpus_allowed_list:\t\d+\n/.test(fs.readFileSync("/proc/thread-self/status", "utf8"))) {
    for (const end = Date.now() + 5; Date.now() < end; );
}
fs.writeSync(1, `${os.availableParallelism()}\n`);
for (;;);
