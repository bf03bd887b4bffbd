"""Makes asyncssh behave as OpenSSH does. This is the only module that uses its private names.

Scanners tell servers apart by their offers, their padding, their error texts and the order of their
packets. asyncssh has no settings for those, so its methods are overridden. The same overrides log
what it would refuse unseen, such as a password that is not UTF-8, and read each source's packets in
turn with the others'. The tests of the handshake show when a new asyncssh has moved a name.
"""

import asyncio
import copy
import functools
import hashlib
import logging
import random
import re
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol, cast

import asyncssh
from asyncssh import auth, constants, kex, kex_dh
from asyncssh.crypto import Curve25519DH
from asyncssh.encryption import ChachaEncryption, get_encryption_algs
from asyncssh.mac import get_mac_algs
from asyncssh.packet import (
    Boolean,
    NameList,
    SSHPacket,
    SSHPacketHandler,
    SSHPacketLogger,
    String,
    UInt32,
)
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from pqcrypto.kem import sntrup_761

from shellgames.errors import OperatorError
from shellgames.events import ClientVersion
from shellgames.memory.persona import Ssh
from shellgames.posix.text import decode
from ssh_gateway import offer
from ssh_gateway.connection import Connection
from ssh_gateway.sshd_config import PROMPTS

logger = logging.getLogger(__name__)

LAST_PACKETS = 16  # still taken from a client that sends and closes in one breath
UNREAD_BYTES = 512 << 10  # two of the largest packets; past this the socket is not read
UNSENT_BYTES = 1 << 20  # past this, a visitor who does not read is not served
BANNER_BYTES = 8192
KEXINIT_BYTES = 16 << 10
AUTH_FAILURES = 6
AUTH_REQUESTS = 64
CREDENTIAL_BYTES = 1024
PROOF_BYTES = 1024  # room to ask for a proof of each host key once
SESSION_CHANNELS = 10
CHANNELS = 64

_BANNER = re.compile(rb"SSH-(\d{1,9})\.(\d{1,9})-[^\r\0]+")
_KEX_INITS = (kex_dh.MSG_KEXDH_INIT, kex_dh.MSG_KEX_DH_GEX_INIT)
_HOSTBOUND = b"publickey-hostbound-v00@openssh.com"


# asyncssh words a message for each packet and step before it asks whether anybody listens.
for _owner, _name in ((SSHPacketLogger, "_log_packet"), (asyncssh.logging.SSHLogger, "log")):
    setattr(_owner, _name, lambda *_, **__: None)


class LoginHandler(Protocol):
    """An `asyncssh.SSHServer` with these in place of its own methods for logins."""

    async def try_password(self, user: str, password: str) -> bool: ...

    async def try_key(
        self, user: str, blob: bytes, is_valid: Callable[[], Awaitable[bool]], *, signed: bool
    ) -> bool: ...


class _TakesVariables(Protocol):
    terminal_name: str

    def variable_requested(self, name: str, value: str) -> bool: ...


class _Sntrup761:
    """The server's half of the post-quantum exchange, for which asyncssh would need liboqs."""

    pubkey_bytes = sntrup_761.PUBLIC_KEY_SIZE

    def __init__(self, name: bytes) -> None:
        pass

    def encaps(self, peer_public: bytes) -> tuple[bytes, bytes]:
        ciphertext, secret = sntrup_761.encaps(peer_public)
        return secret, ciphertext


class _ChachaStreams(dict[bytes, CipherContext]):
    """Restarts a key's stream for each packet. Making new ones is a quarter of a visit's cost."""

    def __call__(self, key: bytes, nonce: bytes) -> CipherContext:
        if key not in self:
            self[key] = Cipher(ChaCha20(key, bytes(16)), mode=None).encryptor()
        self[key].reset_nonce(bytes(8) + nonce)
        return self[key]


@functools.cache
def server_options(offered: Ssh = offer.DEBIAN_12) -> asyncssh.SSHServerConnectionOptions:
    for name in (name.encode() for name in offer.KEY_EXCHANGES if name.startswith("sntrup")):
        if name not in kex.get_kex_algs():
            arguments = (_Sntrup761, b"sntrup761", Curve25519DH)
            kex.register_kex_alg(name, kex_dh._KexHybridECDH, hashlib.sha512, arguments, False)
    exchanges = [name for name in offered.key_exchanges if name != offer.KEX_GUESS]
    return asyncssh.SSHServerConnectionOptions(
        config=None,
        server_version=offered.banner,
        kex_algs=_usable(exchanges, kex.get_kex_algs()),
        encryption_algs=_usable(offered.ciphers, get_encryption_algs()),
        mac_algs=_usable(offered.macs, get_mac_algs()),
        compression_algs=offered.compressions,
        server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],  # required, never used
        gss_host=None,
        x509_trusted_certs=None,
        agent_forwarding=False,
        encoding=None,
        line_editor=False,
        login_timeout=0,
        rekey_seconds=None,
        max_sessions=SESSION_CHANNELS,
    )


def _usable(wanted: Sequence[str], available: Sequence[bytes]) -> list[str]:
    missing = [name for name in wanted if name.encode() not in available]
    if len(missing) == len(wanted):
        known = b", ".join(available).decode()
        raise OperatorError(
            f"a persona's [ssh] offers only {', '.join(wanted)}; use one of {known}"
        )
    if missing:
        logger.warning(
            "This machine's libraries lack %s, so scanners can tell the handshake from OpenSSH's; "
            "umac needs libnettle",
            ", ".join(missing),
        )
    return [name for name in wanted if name not in missing]


class SessionChannel(asyncssh.SSHServerChannel[bytes]):
    """Takes any bytes in a request, reports each variable, and opens its window late."""

    def _process_exec_request(self, packet: SSHPacket) -> bool:
        return self._start_session(command=decode(packet.get_string()))

    def _process_pty_req_request(self, packet: SSHPacket) -> bool:
        """asyncssh wants the terminal's name in ASCII, so it goes round."""
        cast(_TakesVariables, self._session).terminal_name = decode(packet.get_string())
        return super()._process_pty_req_request(
            SSHPacket(String("") + packet.get_remaining_payload())
        )

    def _process_env_request(self, packet: SSHPacket) -> bool:
        name, value = decode(packet.get_string()), decode(packet.get_string())
        return cast(_TakesVariables, self._session).variable_requested(name, value)

    def _start_session(self, command: str | None = None, subsystem: str | None = None) -> bool:
        if started := super()._start_session(command, subsystem):
            self._recv_window = self._init_recv_window
            self.send_packet(constants.MSG_CHANNEL_WINDOW_ADJUST, UInt32(self._recv_window))
        return started

    def process_open(self, *arguments: Any, **options: Any) -> None:
        self._recv_window = 0
        super().process_open(*arguments, **options)


class _PasswordPrompt(SSHPacketHandler):
    """Replaces asyncssh's authentication object while a prompt awaits its answer."""

    def __init__(self, connection: "OpenSSHConnection") -> None:
        self._connection = connection

    @property
    def logger(self) -> Any:
        return self._connection.logger

    def cancel(self) -> None:
        pass

    def process_packet(self, pkttype: int, pktid: int, packet: SSHPacket) -> Awaitable[None] | bool:
        if pkttype != auth.MSG_USERAUTH_INFO_RESPONSE or packet.get_uint32() != 1:
            raise asyncssh.ProtocolError("bad keyboard-interactive response")
        return self._connection.try_password(packet.get_string())


class OpenSSHConnection(asyncssh.SSHServerConnection):
    def __init__(self, connection: Connection, server: LoginHandler) -> None:
        super().__init__(asyncio.get_running_loop(), server_options())
        self.heard_at = time.monotonic()
        self._connection = connection
        self._logins = server
        self._protocol_factory = lambda: cast(asyncssh.SSHServer, server)
        self._offered: Ssh | None = None
        self._host_key_algorithm = b""
        self._methods: Sequence[str] = ()
        self._unsent: list[bytes] = []
        self._reading = True

    # Reading and writing: in fair turns, within bounds, and in few system calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        cast(asyncio.Transport, transport).set_write_buffer_limits(UNSENT_BYTES)
        super().connection_made(transport)

    def data_received(self, data: bytes, datatype: int | None = None) -> None:
        self.heard_at = time.monotonic()
        self._inpbuf += data
        self._recv_data()

    def pause_writing(self) -> None:
        self._connection.congested = True

    def resume_writing(self) -> None:
        self._connection.congested = False
        self._recv_data()
        self._connection.resume_writing()

    def eof_received(self) -> None:
        for _ in range(LAST_PACKETS):
            if not self._take_packet():
                break
        super().eof_received()

    def _recv_data(self) -> None:
        if self._inpbuf:
            self._connection.share.run(self._take_packet)
            self._regulate_reading()

    def _take_packet(self) -> bool:
        try:
            if (
                self._transport
                and not self._connection.congested
                and self._recv_handler()
                and self._inpbuf
            ):
                return True
        except asyncssh.DisconnectError as error:
            self._force_close(error)
        except Exception:
            self.internal_error()
        self._regulate_reading()
        return False

    def _regulate_reading(self) -> None:
        if self._transport and self._reading != (len(self._inpbuf) < UNREAD_BYTES):
            self._reading = not self._reading
            (self._transport.resume_reading if self._reading else self._transport.pause_reading)()

    def send_packet(self, pkttype: int, *args: bytes, handler: Any = None) -> None:
        if pkttype != constants.MSG_IGNORE:
            super().send_packet(pkttype, *args, handler=handler)

    def _send(self, data: bytes) -> None:
        if self._send_encryption is None and not data.startswith(b"SSH-"):
            data = data[: -data[4]] + bytes(data[4])  # OpenSSH pads plain packets with zeros
        if not self._unsent:
            self._loop.call_soon(self._flush)
        self._unsent.append(data)

    def _flush(self) -> None:
        if self._unsent:
            data, self._unsent = b"".join(self._unsent), []
            if self._transport and not self._transport.is_closing():
                self._transport.write(data)

    def _force_close(self, exc: Exception | None) -> None:
        self._flush()
        super()._force_close(exc)

    def _send_disconnect(self, code: int, reason: str, lang: str) -> None:
        pass  # asyncssh's wording would give it away

    def _say_farewell(self, reason: str) -> asyncssh.ProtocolError:
        super()._send_disconnect(constants.DISC_PROTOCOL_ERROR, reason, "")
        return asyncssh.ProtocolError(reason)

    # The handshake.

    def _send_version(self) -> None:
        directory = self._connection.parts.sessions.directory
        if offered := directory.common_offer:
            self._introduce(offered)
            return

        async def look_up() -> None:
            self._introduce(await directory.offer(self._connection.view.host))
            self._recv_data()

        self.create_task(look_up())

    def _introduce(self, offered: Ssh) -> None:
        options: Any = server_options(offered)
        self._offered, self._version = offered, options.version
        self._kex_algs, self._enc_algs = options.kex_algs, options.encryption_algs
        self._mac_algs, self._cmp_algs = options.mac_algs, options.compression_algs
        self._server_host_key_algs = [name.encode() for name in offered.host_keys]
        super()._send_version()

    def _recv_version(self) -> bool:
        if self._offered is None:
            return False
        end = self._inpbuf.find(b"\n", 0, BANNER_BYTES)
        line = bytes(self._inpbuf[: BANNER_BYTES if end < 0 else end]).removesuffix(b"\r")
        if end < 0 and len(line) < BANNER_BYTES - 1 and b"\0" not in line:
            return False
        self._connection.log(ClientVersion(decode(line[:255])))
        banner = _BANNER.fullmatch(line) if end >= 0 else None
        if not banner:
            self._unsent.append(b"Invalid SSH identification string.\r\n")
            raise asyncssh.ProtocolError("invalid identification string")
        if int(banner[1]) != 2 and (int(banner[1]), int(banner[2])) != (1, 99):
            self._unsent.append(b"Protocol major versions differ.\r\n")
            raise asyncssh.ProtocolError("unsupported protocol version")
        del self._inpbuf[: end + 1]
        self._client_version = line
        self._send_kexinit()
        self._kexinit_sent = True
        self._recv_handler = self._recv_pkthdr
        return True

    def _get_extra_kex_algs(self) -> list[bytes]:
        guesses = bool(self._offered and offer.KEX_GUESS in self._offered.key_exchanges)
        strict = [] if self._session_id else [offer.STRICT_KEY_EXCHANGE]
        return [offer.KEX_GUESS.encode()] * guesses + strict

    def _send_ext_info(self) -> None:
        self._extensions_to_send = OrderedDict(offer.EXTENSIONS)
        super()._send_ext_info()

    async def _process_kexinit(self, pkttype: int, pktid: int, packet: SSHPacket) -> None:
        payload = packet.get_remaining_payload()
        if len(payload) > KEXINIT_BYTES:
            raise asyncssh.ProtocolError("oversized key exchange offer")
        if not self._session_id:
            lists = SSHPacket(payload[16:])
            self._connection.log(offer.describe_client([lists.get_string() for _ in range(10)]))
        await super()._process_kexinit(pkttype, pktid, packet)
        exchange: Any = self._kex
        exchange.process_packet = functools.partial(self._process_kex, exchange)

    def choose_server_host_key(self, peer_host_key_algs: Sequence[bytes]) -> bool:
        offered = self._server_host_key_algs or ()
        known = (name for name in peer_host_key_algs if name in offered)
        self._host_key_algorithm = next(known, b"")
        return bool(self._host_key_algorithm)

    def _process_kex(self, exchange: kex.Kex, pkttype: int, pktid: int, packet: SSHPacket) -> Any:
        """Fetch the host key only now, so that a scan of our offer never has one made."""
        process = functools.partial(kex.Kex.process_packet, exchange, pkttype, pktid, packet)
        keys, host = self._connection.parts.host_keys, self._connection.view.host
        if pkttype != _KEX_INITS[isinstance(exchange, kex_dh._KexDHGex)]:
            return process()

        def reply(key: asyncssh.SSHKeyPair) -> Any:
            del exchange.process_packet  # or the two would wait for the garbage collector
            self._server_host_key = copy.copy(key)
            self._server_host_key.set_sig_algorithm(self._host_key_algorithm)
            return process()

        async def reply_later() -> None:
            reply(await keys.rsa(host, self._connection.view.source))

        key = keys.ready(host, self._host_key_algorithm)
        return reply(key) if key else reply_later()

    def send_newkeys(self, k: bytes, h: bytes) -> None:
        super().send_newkeys(k, h)
        for encryption in (self._send_encryption, self._next_recv_encryption):
            if isinstance(encryption, ChachaEncryption):
                cast(Any, encryption._cipher)._open_stream = _ChachaStreams()

    # Logging in. asyncssh's own code refuses credentials that are not normalised UTF-8.

    def _process_service_request(self, pkttype: int, pktid: int, packet: SSHPacket) -> None:
        if self._auth_in_progress:  # paramiko asks again before each attempt
            self._next_service = b"ssh-userauth"
        super()._process_service_request(pkttype, pktid, packet)

    async def _process_userauth_request(self, pkttype: int, pktid: int, packet: SSHPacket) -> None:
        if self._auth_complete:
            return
        name, service, method = packet.get_string(), packet.get_string(), packet.get_string()
        if not self._auth_in_progress or service != b"ssh-connection":
            raise asyncssh.ProtocolError("unexpected login request")
        user = decode(name[:CREDENTIAL_BYTES])
        if self._auth_attempts and user != self._username:
            change = f"({self._username},ssh-connection) -> ({user},ssh-connection)"
            reason = f"Change of username or service not allowed: {change}"
            raise self._say_farewell(reason.encode("ascii", "replace").decode())
        self._username, self._auth = user, None
        self._auth_attempts += 1
        self._methods = self._methods or await self._login_methods()
        if method == b"password" and "password" in self._methods:
            packet.get_boolean()
            await self.try_password(packet.get_string())
        elif method in (b"publickey", _HOSTBOUND) and "publickey" in self._methods:
            await self._try_key(packet, method)
        elif method == PROMPTS.encode() and PROMPTS in self._methods:
            self._auth = cast(Any, _PasswordPrompt(self))
            prompts = UInt32(1) + String("Password: ") + Boolean(False)
            self.send_packet(auth.MSG_USERAUTH_INFO_REQUEST, String("") * 3, prompts)
            self._count_failure(0)
        else:
            self._refuse(counts=self._auth_attempts > 1 or method != b"none")

    async def _login_methods(self) -> Sequence[str]:
        parts = self._connection.parts
        methods = await parts.sessions.directory.login_methods(self._connection.view.host)
        if (prompts := parts.settings.keyboard_interactive) is None:
            return methods
        return [method for method in methods if method != PROMPTS] + [PROMPTS] * prompts

    async def try_password(self, password: bytes) -> None:
        self._auth = None
        if await self._logins.try_password(self._username, decode(password[:CREDENTIAL_BYTES])):
            await self.send_userauth_success()
        else:
            if password:  # sshd refuses an empty one without asking PAM
                delay_s = self._connection.parts.settings.failure_delay_s
                await asyncio.sleep(delay_s * random.triangular(0.75, 1.25))
            self._refuse()

    async def send_userauth_success(self) -> None:
        if self._version.startswith(b"OpenSSH"):  # no other server announces its keys
            keys = await self._connection.parts.host_keys.announced(self._connection.view.host)
            self._all_server_host_keys = OrderedDict((key.public_data, key) for key in keys)
        else:
            self._all_server_host_keys = OrderedDict()
        await super().send_userauth_success()

    async def _try_key(self, packet: SSHPacket, method: bytes) -> None:
        signed, algorithm, blob = packet.get_boolean(), packet.get_string(), packet.get_string()
        if method == _HOSTBOUND and not self.check_hostbound_host_key(packet.get_string()):
            raise asyncssh.ProtocolError("a signature for another host key")
        message = packet.get_consumed_payload() if signed else b""
        signature = packet.get_string() if signed else b""

        async def is_valid() -> bool:
            user = self._username
            return await self.validate_public_key(user, algorithm, blob, message, signature)

        if not await self._logins.try_key(self._username, blob, is_valid, signed=signed):
            self._refuse()
        elif signed:
            await self.send_userauth_success()
        else:
            self.send_packet(auth.MSG_USERAUTH_PK_OK, String(algorithm), String(blob))
            self._count_failure(0)

    def _refuse(self, *, counts: bool = True) -> None:
        self._count_failure(counts)
        methods = NameList([method.encode() for method in self._methods])
        self.send_packet(constants.MSG_USERAUTH_FAILURE, methods, Boolean(False))

    def _count_failure(self, failures: int) -> None:
        self._auth_failures += failures
        if self._auth_failures >= AUTH_FAILURES or self._auth_attempts >= AUTH_REQUESTS:
            raise self._say_farewell("Too many authentication failures")

    # Requests about the whole connection.

    def _process_keepalive_at_openssh_dot_com_global_request(self, packet: SSHPacket) -> None:
        self._report_global_response(False)  # sshd does not know it, and that answer will do

    def _process_hostkeys_prove_00_at_openssh_dot_com_global_request(
        self, packet: SSHPacket
    ) -> None:
        if len(packet.get_remaining_payload()) > PROOF_BYTES:
            self._report_global_response(False)
        else:
            super()._process_hostkeys_prove_00_at_openssh_dot_com_global_request(packet)

    # Channels.

    def create_server_channel(self, *_: Any, **__: Any) -> SessionChannel:
        no_editor = (False, False, 0, 0)
        sizes = (self._window, self._max_pktsize)
        return SessionChannel(self, self._loop, True, (), {}, *no_editor, None, "strict", *sizes)

    def add_channel(self, chan: Any) -> int:
        if len(self._channels) >= CHANNELS:
            raise asyncssh.ChannelOpenError(constants.OPEN_RESOURCE_SHORTAGE, "")
        return super().add_channel(chan)

    def send_channel_open_failure(self, send_chan: int, code: int, reason: str, lang: str) -> None:
        is_ours = reason and not lang  # asyncssh's own wording comes with a language
        super().send_channel_open_failure(
            send_chan, constants.OPEN_CONNECT_FAILED, reason if is_ours else "open failed", ""
        )

    # asyncssh dispatches through this table, in which an override of a method would be missed.
    _packet_handlers: Any = {  # noqa: RUF012
        **asyncssh.SSHServerConnection._packet_handlers,
        constants.MSG_KEXINIT: _process_kexinit,
        constants.MSG_SERVICE_REQUEST: _process_service_request,
        constants.MSG_USERAUTH_REQUEST: _process_userauth_request,
    }
