// The extra settings of the Go drivers. These libraries are configured in code, so the drivers
// use librdkafka's names for SASL and TLS.

package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"os"
)

type securitySettings struct {
	Mechanism       string `json:"sasl.mechanism"`
	Username        string `json:"sasl.username"`
	Password        string `json:"sasl.password"`
	CAFile          string `json:"ssl.ca.location"`
	CertificateFile string `json:"ssl.certificate.location"`
	KeyFile         string `json:"ssl.key.location"`
}

// UnmarshalJSON rejects unknown keys, so that a test cannot pass on a setting that was ignored.
func (s *securitySettings) UnmarshalJSON(data []byte) error {
	type fields securitySettings
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode((*fields)(s)); err != nil {
		return err
	}
	switch s.Mechanism {
	case "", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512":
		return nil
	}
	return fmt.Errorf("the Go drivers do not support the SASL mechanism %q", s.Mechanism)
}

// buildTLSConfig returns nil, meaning plaintext, unless a CA is given.
func (s securitySettings) buildTLSConfig() (*tls.Config, error) {
	if s.CAFile == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(s.CAFile)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	if !config.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s contains no PEM certificate", s.CAFile)
	}
	if s.CertificateFile != "" {
		identity, err := tls.LoadX509KeyPair(s.CertificateFile, s.KeyFile)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{identity}
	}
	return config, nil
}
