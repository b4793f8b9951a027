"""A throwaway certificate authority, with one server and one client certificate."""

from dataclasses import dataclass
from pathlib import Path

from deploy.local.process import HOST
from deploy.local.programs import program, run


@dataclass(frozen=True)
class Certificates:
    """PEM files. The server's is valid for 127.0.0.1 only."""

    ca: Path
    server: Path
    server_key: Path
    client: Path
    client_key: Path


def make_certificates(folder: Path) -> Certificates:
    folder.mkdir(parents=True, exist_ok=True)
    config = folder / "openssl.cnf"  # in place of the system's, which adds extensions of its own
    config.write_text("[req]\ndistinguished_name = name\n[name]\n")

    def issue(name: str, *options: str) -> tuple[Path, Path]:
        certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
        request = ["req", "-x509", "-config", str(config), "-newkey", "rsa:2048", "-nodes", "-days", "30"]
        output = ["-subj", f"/CN=churnwatch {name}", "-out", str(certificate), "-keyout", str(key)]
        run([program("openssl"), *request, *output, *options])
        return certificate, key

    ca, ca_key = issue("ca", "-addext", "basicConstraints=critical,CA:TRUE", "-addext", "keyUsage=critical,keyCertSign")
    signed = ["-CA", str(ca), "-CAkey", str(ca_key), "-addext", "basicConstraints=CA:FALSE"]
    return Certificates(
        ca, *issue("server", *signed, "-addext", f"subjectAltName=IP:{HOST}"), *issue("client", *signed)
    )
