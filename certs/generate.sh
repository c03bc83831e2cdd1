#!/bin/sh
# Makes the webhook's certificate, for clusters without cert-manager.
set -eu

if [ $# -lt 1 ] || [ $# -gt 3 ]; then
  cat >&2 <<USAGE
usage: $0 FOLDER [NAMESPACE [SERVICE]]

Writes tls.crt and tls.key for SERVICE.NAMESPACE.svc (flaregate-webhook.flaregate-system.svc), valid for a year.
A CA (ca.crt and ca.key, ten years) is made on the first run and reused, so running again renews the certificate.
USAGE
  exit 2
fi
host="${3:-flaregate-webhook}.${2:-flaregate-system}.svc"

umask 077
mkdir -p -- "$1"
cd -- "$1"

# Our own configuration, since the system's adds extensions that differ between distributions.
trap 'rm -f openssl.cnf' EXIT
cat >openssl.cnf <<CONFIG
[req]
distinguished_name = subject
[subject]
[authority]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[server]
basicConstraints = critical, CA:FALSE
keyUsage = critical, digitalSignature
extendedKeyUsage = serverAuth
subjectAltName = DNS:$host
CONFIG

if [ ! -e ca.crt ]; then
  openssl ecparam -name prime256v1 -genkey -noout -out ca.key
  openssl req -config openssl.cnf -x509 -new -sha256 -key ca.key -subj /CN=flaregate-ca -extensions authority \
    -days 3650 -out ca.crt
elif [ ! -e ca.key ]; then
  echo "$1/ca.crt has no ca.key: restore the key, or use an empty folder and give the chart the new CA" >&2
  exit 1
fi

openssl ecparam -name prime256v1 -genkey -noout -out tls.key
openssl req -config openssl.cnf -new -key tls.key -subj /CN=flaregate-webhook |
  openssl x509 -req -sha256 -CA ca.crt -CAkey ca.key -set_serial "0x$(openssl rand -hex 16)" \
    -extfile openssl.cnf -extensions server -days 365 -out tls.crt
echo "Wrote $1/tls.crt and $1/tls.key for $host, signed by $1/ca.crt"
