// SPDX-License-Identifier: GPL-2.0-or-later

// Usage: service PORT
// Answers HTTP requests on loopback.
package main

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
)

func answer(writer http.ResponseWriter, request *http.Request) {
	body, err := json.Marshal(request.URL.Query())
	if err != nil {
		log.Fatal(err)
	}
	// A client that has gone needs no answer.
	_, _ = writer.Write(append(body, ".\n"...))
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: service PORT")
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], http.HandlerFunc(answer)))
}
