module plbd/bench/service

go 1.25
