// The suite's manifests, for a cluster that can pull no image.

package conformance

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

// tests/images/build.sh builds it from the suite's own source.
const backendImage = "localhost/echo-basic:test"

const documentSeparator = "\n---\n"

var (
	publishedBackend = regexp.MustCompile(`image: \S+/echo-basic:\S+`)
	// Only the tests of UDPRoute use it, but the suite waits for its pod in any case.
	dnsServer = regexp.MustCompile(`image: \S+/coredns:\S+`)
)

type offlineManifests struct{ fs.FS }

func (m offlineManifests) ReadFile(name string) ([]byte, error) {
	text, err := fs.ReadFile(m.FS, name)
	if err != nil {
		return nil, err
	}
	documents := slices.DeleteFunc(strings.Split(string(text), documentSeparator), dnsServer.MatchString)
	return []byte(publishedBackend.ReplaceAllString(strings.Join(documents, documentSeparator), "image: "+backendImage)), nil
}
