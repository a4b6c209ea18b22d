// SPDX-License-Identifier: GPL-2.0-or-later
// Each new thread of .NET reads the main thread's mask, and sets that as its own.

using System;
using System.IO;
using System.Threading;

static string Cpus(string thread) =>
    File.ReadAllText($"/proc/{thread}/status").Split("Cpus_allowed_list:\t")[1].Split('\n')[0];

var maker = new Thread(() =>
{
    while (!int.TryParse(Cpus("self"), out _))
        Thread.Sleep(5);
    new Thread(() =>
    {
        Console.WriteLine(int.TryParse(Cpus("thread-self"), out _) ? 1 : Environment.ProcessorCount);
        Thread.Sleep(Timeout.Infinite);
    }).Start();
});
maker.Start();
while (true) {}
