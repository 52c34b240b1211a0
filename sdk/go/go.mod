module example.com/minime

go 1.26.0

require (
	github.com/coder/websocket v1.8.17
	github.com/google/jsonschema-go v0.4.4
	go.uber.org/goleak v1.3.0
)
