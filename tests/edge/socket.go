package main

import (
	"io"
	"log"
	"net"
)

// acceptEach handles each connection on a goroutine of its own, and then closes it.
func acceptEach(listener net.Listener, handle func(net.Conn)) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			handle(conn)
		}()
	}
}

// readLine reads nothing beyond the line feed.
func readLine(conn net.Conn) string {
	var line []byte
	for next := make([]byte, 1); len(line) < 256; line = append(line, next[0]) {
		if _, err := io.ReadFull(conn, next); err != nil || next[0] == '\n' {
			break
		}
	}
	return string(line)
}

// splice joins a connection to an address, until both directions have ended.
func splice(near net.Conn, network, address string) {
	far, err := net.Dial(network, address)
	if err != nil {
		log.Print(err)
		return
	}
	defer far.Close()
	pump := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.(interface{ CloseWrite() error }).CloseWrite()
	}
	done := make(chan struct{})
	go func() {
		pump(far, near)
		close(done)
	}()
	pump(near, far)
	<-done
}
