"""The fleet's own certificate authority."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from gridids_flwr.errors import InputError
from gridids_flwr.files import write_atomically
from gridids_flwr.fleet.roster import AUTHORITY, CERTIFICATE, KEY, Member

_AUTHORITY_DAYS = 20 * 365
_CLOCK_SLACK = timedelta(days=1)


@dataclass(frozen=True)
class Authority:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def create(cls, folder: Path) -> Authority:
        key, name = ec.generate_private_key(ec.SECP256R1()), _name("GridIDS fleet authority")
        certificate = (
            _builder(name, name, key, _AUTHORITY_DAYS)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .sign(key, hashes.SHA256())
        )
        _store(folder, key, certificate)
        return cls(key, certificate)

    @classmethod
    def load(cls, folder: Path) -> Authority:
        try:
            key = serialization.load_pem_private_key((folder / KEY).read_bytes(), None)
            assert isinstance(key, ec.EllipticCurvePrivateKey)
            return cls(key, x509.load_pem_x509_certificate((folder / CERTIFICATE).read_bytes()))
        except (OSError, ValueError) as error:
            raise InputError(
                f"{folder}: the authority's key and certificate are needed here: {error}"
            ) from error

    def issue(self, member: Member, folder: Path, days: float) -> None:
        """A box's new key and certificate. A meter's can never serve, and a cloud's never dial."""
        key = ec.generate_private_key(ec.SECP256R1())
        serve, dial = ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH
        uses = {"meter": [dial], "cloud": [serve]}.get(member.role, [serve, dial])
        certificate = (
            _builder(_name(member.name), self.certificate.subject, key, days)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(
                x509.SubjectAlternativeName([x509.DNSName(member.identity)]), critical=False
            )
            .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
            .sign(self.key, hashes.SHA256())
        )
        _store(folder, key, certificate)
        write_atomically(
            folder / AUTHORITY, self.certificate.public_bytes(serialization.Encoding.PEM)
        )


def validity(folder: Path) -> tuple[datetime, datetime]:
    try:
        certificate = x509.load_pem_x509_certificate((folder / CERTIFICATE).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{folder / CERTIFICATE}: not a readable certificate") from error
    return certificate.not_valid_before_utc, certificate.not_valid_after_utc


def out_of_date(begins: datetime, ends: datetime, name: str) -> str | None:
    """A box cannot tell an old certificate from a clock that runs ahead, so it names both."""
    now = datetime.now(UTC)
    clock = f"this box's clock says {now:%Y-%m-%d %H:%M} UTC"
    if now < begins:
        made = begins + _CLOCK_SLACK
        return f"{clock}, before its certificate was made on {made:%Y-%m-%d}; set the clock"
    if now > ends:
        return (
            f"{clock}, and its certificate ended on {ends:%Y-%m-%d}. "
            f"If the clock is wrong, set it; if not, use `gridids provision --renew {name}`"
        )
    return None


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, days: float
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SLACK)
        .not_valid_after(now + timedelta(days=days))
    )


def _store(folder: Path, key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> None:
    pem = serialization.Encoding.PEM
    write_atomically(
        folder / KEY,
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        secret=True,
    )
    write_atomically(folder / CERTIFICATE, certificate.public_bytes(pem))
