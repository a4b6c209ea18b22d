// SPDX-License-Identifier: GPL-2.0-or-later

// Usage: http_service PORT
// Answers HTTP requests on loopback, and exits with an error if GOMAXPROCS ever changes.
package main

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
	"runtime"
	"time"
)

func watchCPUCount() {
	atStart := runtime.GOMAXPROCS(0)
	// The runtime changes it at most once a second.
	for range time.Tick(250 * time.Millisecond) {
		if now := runtime.GOMAXPROCS(0); now != atStart {
			log.Fatalf("GOMAXPROCS went from %d to %d", atStart, now)
		}
	}
}

func answer(writer http.ResponseWriter, request *http.Request) {
	if err := json.NewEncoder(writer).Encode(map[string]string{"path": request.URL.Path}); err != nil {
		log.Print(err)
	}
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: http_service PORT")
	}
	go watchCPUCount()
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], http.HandlerFunc(answer)))
}
