"""A throwaway certificate authority for test origins."""
import datetime
import ipaddress
import pathlib
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


def _name(text):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _alternative_name(text):
    try:
        return x509.IPAddress(ipaddress.ip_address(text))
    except ValueError:
        return x509.DNSName(text)


class Pki:
    """`ca_file` is what --origin-ca takes."""

    def __init__(self, folder):
        self.folder = pathlib.Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = _name(f"Test CA {x509.random_serial_number() % 10**9}")
        self.ca_file = self.folder / "origin-ca.pem"
        self.ca_file.write_bytes(self._sign(self.name, self.key, x509.BasicConstraints(True, None), 30))

    def _sign(self, subject, key, extension, days):
        now = datetime.datetime.utcnow()
        builder = x509.CertificateBuilder(
            self.name, subject, key.public_key(), x509.random_serial_number(),
            now - datetime.timedelta(days=2), now + datetime.timedelta(days=days))
        return builder.add_extension(extension, True).sign(self.key, hashes.SHA256()).public_bytes(PEM)

    def issue(self, names, days=30, common_name="origin"):
        """Returns a file with a key and a certificate for these names and addresses."""
        key = ec.generate_private_key(ec.SECP256R1())
        alternatives = x509.SubjectAlternativeName(map(_alternative_name, names))
        extension = alternatives if names else x509.BasicConstraints(False, None)
        path = self.folder / f"leaf-{x509.random_serial_number()}.pem"
        path.write_bytes(
            key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
            + self._sign(_name(common_name), key, extension, days))
        return path

    def server_context(self, names, alpn=("http/1.1",), days=30, common_name="origin"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.issue(names, days, common_name))
        context.set_ecdh_curve("prime256v1")
        context.set_alpn_protocols(alpn)
        return context
