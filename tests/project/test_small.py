"""mote-small: its size, and that its trimmed OpenSSL still has all that real servers need."""

import unittest
from pathlib import Path

from harness import ROOT, Case, free_port, needs
from server import say

SMALL = ROOT / "mote-small"
BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
KEYS = {
    "RSA": "rsa:2048",
    "P-256": "ec -pkeyopt ec_paramgen_curve:P-256",
    "P-384": "ec -pkeyopt ec_paramgen_curve:P-384",
    "P-521": "ec -pkeyopt ec_paramgen_curve:P-521",
    "Ed25519": "ed25519",
}
VERSIONS = ["TLSv1.2", "TLSv1.3"]

needs_small = unittest.skipUnless(SMALL.exists(), "needs make small")


@needs_small
class Small(Case):
    program = (SMALL,)

    def test_its_size_with_every_extra(self):
        self.assertLessEqual(SMALL.stat().st_size, 2_400_000)
        self.assertEqual(self.mote("--help"), self.mote("--help", program=[ROOT / "mote"]))


@needs_small
@needs("nginx", "openssl")
class SmallBehindNginx(Case):
    program = (SMALL,)

    def chain(self, root, middle, leaf, signing="-sha256"):
        """Makes ca.pem, and the server's chain.pem and leaf.key, with keys of these kinds."""
        new = f"openssl req -x509 -nodes {signing} -newkey"
        self.shell(
            f"""{new} {KEYS[root]} -keyout ca.key -out ca.pem -subj /CN=root
            {new} {KEYS[middle]} -keyout middle.key -out middle.pem -subj /CN=middle \
              -CA ca.pem -CAkey ca.key
            {new} {KEYS[leaf]} -keyout leaf.key -out leaf.pem -subj /CN=leaf \
              -CA middle.pem -CAkey middle.key \
              -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false
            cat leaf.pem middle.pem >chain.pem""",
            self.top,
        )

    def nginx(self, settings):
        """Starts a server with these settings. It tells the model what was agreed."""
        upstream = self.serve(lambda request: say(request.headers["x-agreed"])).port
        port = free_port()
        kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        temp = "".join(f"{kind}_temp_path {self.top}/{kind};" for kind in kinds)
        config = self.write(
            self.top / f"{port}.conf",
            f"""daemon off; master_process off; pid {self.top}/{port}.pid; events {{}}
            http {{ access_log off; {temp}
              server {{ listen 127.0.0.1:{port} ssl; {settings}
                ssl_certificate chain.pem; ssl_certificate_key leaf.key;
                location / {{ proxy_pass http://127.0.0.1:{upstream};
                  proxy_set_header X-Agreed "$ssl_protocol $ssl_cipher $ssl_curve"; }} }} }}""",
        )
        self.peer(["nginx", "-e", "stderr", "-c", config], port)
        return {
            "OPENROUTER_BASE_URL": f"https://localhost:{port}/v1",
            "SSL_CERT_FILE": self.top / "ca.pem",
        }

    def agreed(self, version, settings=""):
        """Returns the cipher and the curve of a whole job."""
        env = self.nginx(f"ssl_protocols {version}; {settings}")
        protocol, cipher, curve = self.mote("-p", "go", "--max-retries=0", env=env).split()
        self.assertEqual(protocol, version)
        return cipher, curve

    def test_chains(self):
        for chain in [
            ("RSA", "RSA", "RSA"),
            ("RSA", "RSA", "RSA", "-sha384 -sigopt rsa_padding_mode:pss"),
            ("RSA", "P-384", "P-256", "-sha512"),
            ("P-384", "P-384", "P-256", "-sha384"),
            ("P-521", "P-256", "P-384"),
            ("P-256", "RSA", "P-521"),
            ("Ed25519", "Ed25519", "Ed25519", ""),
        ]:
            self.chain(*chain)
            for version in VERSIONS:
                with self.subTest(chain=chain, version=version):
                    self.agreed(version)

    def test_curves(self):
        self.chain("RSA", "RSA", "RSA")
        for version in VERSIONS:
            for curve in ["X25519", "prime256v1", "secp384r1", "secp521r1", "X448"]:
                with self.subTest(version=version, curve=curve):
                    self.assertEqual(self.agreed(version, f"ssl_ecdh_curve {curve};")[1], curve)

    def test_ciphers(self):
        for key, kind in [("RSA", "RSA"), ("P-256", "ECDSA")]:
            self.chain(key, key, key)
            for name in ["AES128-GCM-SHA256", "AES256-GCM-SHA384", "CHACHA20-POLY1305"]:
                cipher = f"ECDHE-{kind}-{name}"
                with self.subTest(cipher):
                    self.assertEqual(self.agreed("TLSv1.2", f"ssl_ciphers {cipher};")[0], cipher)

        for name in ["AES_128_GCM_SHA256", "AES_256_GCM_SHA384", "CHACHA20_POLY1305_SHA256"]:
            cipher = f"TLS_{name}"
            with self.subTest(cipher):
                only = f"ssl_conf_command Ciphersuites {cipher};"
                self.assertEqual(self.agreed("TLSv1.3", only)[0], cipher)

    def test_a_chain_from_another_root_of_the_same_name_is_refused(self):
        for key in ["RSA", "P-256"]:
            self.chain(key, key, key)
            env = self.nginx("")
            self.chain(key, key, key)
            self.fails(1, "certificate.*was refused", "-p", "go", env=env)

    @unittest.skipUnless(BUNDLE.exists(), "needs Debian's bundle of roots")
    def test_the_whole_bundle_is_read(self):
        self.chain("RSA", "RSA", "RSA")
        env = self.nginx("ssl_protocols TLSv1.3;")
        self.write(self.top / "ca.pem", BUNDLE.read_bytes() + (self.top / "ca.pem").read_bytes())
        self.assertRegex(self.mote("-p", "go", env=env), "^TLSv1.3 ")


# Reading a root does not show that its key can be used, and no test has the private half of one.
# So this program, on mote-small's OpenSSL, checks the signature that each root has from itself.
CHECK_ROOTS = """
#include <openssl/pem.h>
int main(void) {
  for (X509 *root; (root = PEM_read_X509(stdin, NULL, NULL, NULL));)
    printf("%d\\n", X509_verify(root, X509_get0_pubkey(root)));
}
"""


@needs_small
@needs("musl-gcc")
@unittest.skipUnless(BUNDLE.exists(), "needs Debian's bundle of roots")
class SmallRoots(Case):
    def test_every_root_loads_and_its_key_works(self):
        trimmed = ROOT / "build/openssl-musl"
        self.write("roots.c", CHECK_ROOTS)
        self.shell(f"musl-gcc -static -I'{trimmed}/include' roots.c '{trimmed}/lib/libcrypto.a'")
        count = BUNDLE.read_text().count("-BEGIN CERTIFICATE-")
        self.assertGreater(count, 0)
        self.assertEqual(self.shell(f"./a.out <{BUNDLE}"), "1\n" * count)
