// Command edge is a mock of Cloudflare's edge, to which an unmodified cloudflared connects.
//
//	visitor ─► edge ── the hostname's CNAME ─► tunnel ─► cloudflared ─► origin
//
// It keeps no state of an account. Secrets, records and documents are those of the stand-in for Cloudflare's API.
package main

import (
	"errors"
	"flag"
	"log"
	"net"
	"os"
)

const usage = `usage:
  edge certificate FOLDER    write the edge's certificate and key
  edge serve FLAGS           be the edge
  edge pod FLAGS             furnish a new network and mount namespace for connectors`

// Where cloudflared dials the edge, over TCP or UDP.
const tunnelPort = "7844"

func main() {
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "certificate":
		check(writeCertificate(args[1]))
	case len(args) > 0 && args[0] == "serve":
		log.Fatal(serve(args[1:]))
	case len(args) > 0 && args[0] == "pod":
		log.Fatal(furnishPod(args[1:]))
	default:
		log.Fatal(usage)
	}
}

func serve(args []string) error {
	flags := flag.NewFlagSet("serve", flag.ExitOnError)
	folder := flags.String("certificate", "", "the folder that `edge certificate` filled")
	registryURL := flags.String("registry", "", "the URL of the stand-in's registry")
	visitors := flags.String("visitors", "", "the address for visitors, who are routed by DNS")
	entrance := flags.String("entrance", "", "the address for visitors who name a tunnel in a first line")
	control := flags.String("control", "", "the address for the tests' own calls")
	connectors := flags.String("connectors", "", "the address for connectors")
	pods := flags.String("pods", "", "the Unix socket to which `edge pod` hands its namespace's ports")
	check(flags.Parse(args))
	if *visitors == "" {
		return errors.New("-visitors is required")
	}

	e := newEdge(must(readCertificate(*folder)), newRegistry(*registryURL))
	failed := make(chan error)
	listen := func(network, address string, serve func(net.Listener) error) {
		if address != "" {
			listener := must(net.Listen(network, address))
			go func() { failed <- serve(listener) }()
		}
	}
	listen("tcp", *connectors, func(listener net.Listener) error { return e.serveHTTP2(listener, "") })
	if *connectors != "" {
		socket := must(net.ListenPacket("udp", *connectors))
		go func() { failed <- e.serveQUIC(socket, "") }()
	}
	listen("unix", *pods, e.servePods)
	listen("tcp", *control, e.serveControl)
	listen("tcp", *entrance, e.serveEntrance)
	// Last, since this port is the sign of readiness.
	listen("tcp", *visitors, e.serveVisitors)
	return <-failed
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
