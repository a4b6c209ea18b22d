// SPDX-License-Identifier: GPL-2.0-or-later

package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"time"
)

func main() {
	runtime.LockOSThread()
	held := regexp.MustCompile(`Cpus_allowed_list:\t\d+\n`)
	for status := []byte{}; !held.Match(status); status, _ = os.ReadFile("/proc/thread-self/status") {
		for began := time.Now(); time.Since(began) < 5*time.Millisecond; {
		}
	}
	runtime.SetDefaultGOMAXPROCS()
	fmt.Println(runtime.GOMAXPROCS(0))
	for {
	}
}
