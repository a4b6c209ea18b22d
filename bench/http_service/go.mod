module plbd/bench/http_service

// From this version the runtime follows changes of its affinity mask.
go 1.25
