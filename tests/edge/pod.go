// A pod's network, in a namespace whose only interface is loopback. Three things cross its wall, all through files:
//
//   - The edge's ports are opened inside and handed to the edge, since a socket stays in the namespace that made it.
//   - Each Unix socket in the folder of origins is named after an address, and stands behind that address inside.
//   - A connection to the pod's own Unix socket names a port in a first line, and is joined to that port.

package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

func furnishPod(args []string) error {
	flags := flag.NewFlagSet("pod", flag.ExitOnError)
	folder := flags.String("folder", "", "the pod's folder, which holds its etc/ and gets the socket `ports`")
	edgeSocket := flags.String("edge", "", "the edge's -pods socket")
	originFolder := flags.String("origins", "", "the folder of origins")
	names := flags.String("names", "", "a JSON file with an IPv4 address for each name that resolves")
	check(flags.Parse(args))

	check(requireNoWayOut())
	check(raiseLoopback())
	check(unix.Mount(filepath.Join(*folder, "etc"), "/etc", "", unix.MS_BIND, ""))
	// The edge serves the ports for as long as this stays open.
	defer must(handPortsToEdge(*edgeSocket, filepath.Base(*folder))).Close()

	origins := &origins{folder: *originFolder, open: map[string]bool{}}
	origins.openNew()
	go func() {
		for range time.Tick(50 * time.Millisecond) {
			origins.openNew()
		}
	}()
	resolver := must(net.ListenPacket("udp", "127.0.0.1:53"))
	go func() { log.Fatal(serveNames(resolver, *names, origins)) }()
	// Last, since this socket is the sign of readiness.
	return acceptEach(must(net.Listen("unix", filepath.Join(*folder, "ports"))), func(conn net.Conn) {
		splice(conn, "tcp", net.JoinHostPort("127.0.0.1", readLine(conn)))
	})
}

// requireNoWayOut holds only in a new namespace, where not even loopback is up.
func requireNoWayOut() error {
	for _, device := range must(net.Interfaces()) {
		if device.Flags&net.FlagUp != 0 {
			return fmt.Errorf("%s is up: run this under `unshare --net --mount`", device.Name)
		}
	}
	return nil
}

// raiseLoopback also gives it 10.0.0.0/8, since an EndpointSlice may not hold a loopback address.
func raiseLoopback() error {
	socket := must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))
	defer unix.Close(socket)
	up, alias := must(unix.NewIfreq("lo")), must(unix.NewIfreq("lo:1"))
	up.SetUint16(unix.IFF_UP)
	check(alias.SetInet4Addr([]byte{10, 0, 0, 1}))
	return errors.Join(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, up), unix.IoctlIfreq(socket, unix.SIOCSIFADDR, alias))
}

func handPortsToEdge(edgeSocket, pod string) (io.Closer, error) {
	conn, err := net.Dial("unix", edgeSocket)
	if err != nil {
		return nil, err
	}
	var descriptors []int
	for _, socket := range []io.Closer{
		must(net.Listen("tcp", "127.0.0.1:"+tunnelPort)),
		must(net.ListenPacket("udp", "127.0.0.1:"+tunnelPort)),
		must(net.Listen("tcp", "127.0.0.1:443")),
	} {
		defer socket.Close()
		// Unlike File, this leaves the socket non-blocking.
		raw := must(socket.(syscall.Conn).SyscallConn())
		check(raw.Control(func(descriptor uintptr) { descriptors = append(descriptors, int(descriptor)) }))
	}
	_, _, err = conn.(*net.UnixConn).WriteMsgUnix([]byte(pod), unix.UnixRights(descriptors...), nil)
	return conn, err
}

// servePods is the edge's side of handPortsToEdge.
func (e *edge) servePods(listener net.Listener) error {
	return acceptEach(listener, func(conn net.Conn) {
		name, rights := make([]byte, 256), make([]byte, 256)
		nameLength, rightsLength, _, _, err := conn.(*net.UnixConn).ReadMsgUnix(name, rights)
		if err != nil || rightsLength == 0 {
			return
		}
		pod := string(name[:nameLength])
		var files []*os.File
		for _, descriptor := range must(unix.ParseUnixRights(&must(unix.ParseSocketControlMessage(rights[:rightsLength]))[0])) {
			file := os.NewFile(uintptr(descriptor), pod)
			defer file.Close()
			files = append(files, file)
		}
		tcp, udp, keys := must(net.FileListener(files[0])), must(net.FilePacketConn(files[1])), must(net.FileListener(files[2]))
		defer tcp.Close()
		defer udp.Close()
		defer keys.Close()
		go e.serveHTTP2(tcp, pod)
		go e.serveQUIC(udp, pod)
		go e.serveKeys(keys)
		_, _ = io.Copy(io.Discard, conn)
	})
}

type origins struct {
	folder string
	mutex  sync.Mutex
	open   map[string]bool
}

func (o *origins) openNew() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for _, entry := range must(os.ReadDir(o.folder)) {
		if address := entry.Name(); !o.open[address] {
			o.open[address] = true
			listener, err := net.Listen("tcp", address)
			if err != nil {
				log.Print(err)
				continue
			}
			go acceptEach(listener, func(conn net.Conn) { splice(conn, "unix", filepath.Join(o.folder, address)) })
		}
	}
}

// serveNames is a DNS server, because Go would remember an /etc/hosts for five seconds.
func serveNames(socket net.PacketConn, file string, origins *origins) error {
	for packet := make([]byte, 1500); ; {
		length, peer, err := socket.ReadFrom(packet)
		if err != nil {
			return err
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:length]) != nil || len(query.Questions) != 1 {
			continue
		}
		var names map[string]netip.Addr
		check(json.Unmarshal(must(os.ReadFile(file)), &names))
		origins.openNew()

		question := query.Questions[0]
		header := dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true, RecursionAvailable: true}
		answer := dnsmessage.Message{Header: header, Questions: query.Questions}
		if address, known := names[strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))]; !known {
			answer.RCode = dnsmessage.RCodeNameError
		} else if question.Type == dnsmessage.TypeA {
			answer.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
				Body:   &dnsmessage.AResource{A: address.As4()},
			}}
		}
		_, _ = socket.WriteTo(must(answer.Pack()), peer)
	}
}
