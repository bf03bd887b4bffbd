"""Which host is at which address, and who it is.

Names must differ and must last, and a /16 must start as fast as one address. So a front gets its
persona, its name and its private address at its first visit, and the store keeps them.
"""

import contextlib
import functools
import ipaddress
import logging
from collections.abc import Mapping, Sequence

from cachetools import LRUCache

from shellgames.addresses import Address, Network
from shellgames.memory import keys
from shellgames.memory.decoy import Decoy
from shellgames.memory.persona import Ssh
from shellgames.memory.records import Delta, Record, Snapshot
from shellgames.memory.site import Member, Site
from shellgames.personas import planning
from ssh_gateway.host_keys import DERIVED
from ssh_gateway.offer import DEBIAN_12
from ssh_gateway.site.decoys import Built, Decoys
from ssh_gateway.sshd_config import DEBIAN_METHODS
from ssh_gateway.store.database import StoreError, Transaction
from ssh_gateway.store.hosts import DECOY_RECORD, HostRow, find_host, first_free, put_host
from ssh_gateway.store.store import Store
from ssh_gateway.view import View

CACHED = 1 << 16
SMALLEST_BLOCK = 4  # in a smaller one, every address is a decoy
_ONLY_SSH = {22: "ssh"}
_EDGES = "SELECT address FROM hosts WHERE " + " OR ".join(["address LIKE ?"] * 3)

logger = logging.getLogger(__name__)


class Directory:
    site: Site  # from `plan` on

    def __init__(self, decoys: Decoys, store: Store) -> None:
        self.settings = decoys.site
        self._decoys, self._store = decoys, store
        self._secret = store.secret_for("decoys")
        self._is_planned = False
        self._listened: Sequence[Network] = ()
        self._excluded: Sequence[Network] = ()
        self._visited_edges: set[str] = set()
        self._hosts: LRUCache[str, HostRow] = LRUCache(CACHED)
        self._entries: LRUCache[str, Member] = LRUCache(CACHED)  # each source's latest front
        self._stored_images: set[str] = set()

    async def plan(
        self, listened: Sequence[Network] = (), excluded: Sequence[Network] = ()
    ) -> None:
        """Lay the site out around the addresses that the gateway listens on."""
        self._listened, self._excluded = listened, excluded
        blocks = [
            block
            for block in listened
            if isinstance(block, ipaddress.IPv4Network) and planning.shows_itself(str(block[0]))
        ]
        self.site = await self._store.database.transact(functools.partial(self._plan, blocks))
        self._is_planned = True

    async def use(self, decoys: Decoys) -> None:
        old, self._decoys = self._decoys, decoys
        try:
            await self.plan(self._listened, self._excluded)
        except StoreError:
            self._decoys = old
            raise

    def answers(self, address: Address) -> bool:
        """A decoy shows a /24, whose network, router and broadcast addresses are no decoys."""
        if address.version == 6 or str(address) in self._visited_edges:
            return True
        last = address.packed[3]
        if last in (1, 254) and not address.is_loopback:
            if address != self.site.router_of(ipaddress.IPv4Network((address, 24), strict=False)):
                return True
        elif last not in (0, 255):
            return True
        sizes = [
            each.num_addresses for each in self._listened if each.prefixlen and address in each
        ]
        return not sizes or min(sizes) < SMALLEST_BLOCK

    def is_appliance(self, address: str) -> bool:
        return any(
            each.kind == "appliance" and each.address == address for each in self.site.members
        )

    async def locate(self, inside: str) -> str | None:
        """Return the address by which the log and the store know the host at `inside`."""
        if any(each.address == inside for each in self.site.members):
            return inside
        address = ipaddress.ip_address(inside)
        if not self.answers(address) or any(address in each for each in self._excluded):
            return None
        if any(address in each for each in self.site.blocks):
            return inside
        row = await self._find("inside", inside)
        return row.address if row and row.kind == "front" else None

    async def host(self, address: str) -> HostRow:
        """Return a host, which from now on counts as visited. Raises `StoreError`."""
        if not self._is_planned:
            await self.plan()
        if address not in self._hosts:
            database = self._store.database
            try:
                self._hosts[address] = await database.transact(
                    functools.partial(self._place, address, keep=True)
                )
            except StoreError:
                if database.shared:
                    raise
                # A full disk must not keep visitors out.
                return await database.transact(functools.partial(self._place, address, keep=False))
        return self._hosts[address]

    async def image_for(self, address: str) -> str:
        """Return the digest of the image that a new view of an address starts from."""
        row = await self.host(address)
        if not (built := self._persona_of(row)):
            return row.image
        if row.kind == "role" and built.digest not in self._stored_images:
            await self._store.keep_image(built.digest, built.dumped)
            self._stored_images.add(built.digest)
        return built.digest

    async def ports_of(self, address: str) -> Mapping[int, str]:
        """Say what listens at an untouched host. Asking does not count as a visit."""
        if self.is_appliance(address):
            return _ONLY_SSH
        return built.ports if (built := await self._peek(address)) else _ONLY_SSH

    async def login_methods(self, address: str) -> Sequence[str]:
        """Say what the host's sshd offers. Personas mostly agree, and then no store is asked."""
        if len(offers := self._decoys.login_methods) == 1:
            return next(iter(offers))
        return built.login_methods if (built := await self._peek(address)) else DEBIAN_METHODS

    @property
    def offers(self) -> set[Ssh]:
        return self._decoys.offers

    @property
    def common_offer(self) -> Ssh | None:
        """What every host says before a login, if all say the same."""
        return next(iter(self.offers)) if len(self.offers) == 1 else None

    async def offer(self, address: str) -> Ssh:
        return built.offer if (built := await self._peek(address)) else DEBIAN_12

    async def _peek(self, address: str) -> Built | None:
        row = self._hosts.get(address) or await self._find("address", address)
        return self._persona_of(row) if row else self._new_persona(address)

    async def decoy(self, view: View, image: str, snapshot: Snapshot) -> tuple[Decoy, Delta]:
        """Return the host as a view has it, and what the view must keep of that."""
        row, delta = await self.host(view.host), Delta()
        kept = snapshot[DECOY_RECORD].value() if DECOY_RECORD in snapshot else {}
        if row.kind == "front":
            role = next((each.name for each in self._decoys.fronts if each.digest == image), None)
            row = row._replace(role=role or row.role)
        source = None if "hostname" in kept else view.source
        if source is None:
            row = row._replace(hostname=kept["hostname"], inside=kept["inside"])
        entry: Member | None
        if row.kind == "front":
            entry = self._entries[view.source] = self._member(row)
        elif "entry" in kept:
            entry = self._member(HostRow(*kept["entry"]))
        elif entry := self._entries.get(view.source):
            front = await self.host(await self.locate(entry.address) or entry.address)
            delta[DECOY_RECORD] = Record.of({"entry": front._replace(role=entry.role)})
        seed = planning.seed_of(self._secret, view.host)
        ed25519, ecdsa = (keys.host_key_seed(self._store.secret, k, view.host) for k in DERIVED)
        place = (self.site, row.role, row.inside, source, entry)
        return Decoy(view.host, row.hostname, seed, *place, (ed25519, ecdsa)), delta

    def host_key(self, address: str) -> str:
        seed = keys.host_key_seed(self._store.secret, b"ssh-ed25519", address)
        return keys.public_text(keys.public_half(seed))

    async def _find(self, column: str, value: str) -> HostRow | None:
        with contextlib.suppress(StoreError):
            return await self._store.database.transact(lambda each: find_host(each, column, value))
        return None

    def _member(self, row: HostRow) -> Member:
        seed = planning.seed_of(self._secret, row.address)
        return Member("front", row.role, row.inside, row.hostname, seed, self.host_key(row.address))

    def _persona_of(self, row: HostRow) -> Built | None:
        if row.kind == "role":
            return self._decoys.roles.get(row.role)
        return self._decoys.assigned_to(row.address) or self._decoys.named(row.persona, row.role)

    def _new_persona(self, address: str) -> Built:
        decoys = self._decoys
        return decoys.assigned_to(address) or decoys.drawn_for(address, self._store.secret)

    def _place(self, address: str, transaction: Transaction, *, keep: bool) -> HostRow:
        if (row := find_host(transaction, "address", address)) and self._is_placed(row):
            return row
        self._store.database.exclude_others(transaction)
        if not (row := find_host(transaction, "address", address)):
            built = self._new_persona(address)
            names = planning.hostnames(self._secret, address, built.hostnames)
            name = first_free(transaction, "hostname", names, self._decoys.appliances)
            row = HostRow(address, "front", built.name, built.spec, built.digest, name, "")
        if planning.shows_itself(address):
            row = row._replace(inside=address)
        elif not self._is_placed(row):
            choices = planning.inside_addresses(self._secret, address, self.site)
            row = row._replace(inside=first_free(transaction, "inside", choices))
        if keep:
            put_host(transaction, row)
        return row

    def _is_placed(self, row: HostRow) -> bool:
        is_own = row.inside == row.address
        return is_own or bool(row.inside and ipaddress.ip_address(row.inside) in self.site.network)

    def _plan(self, blocks: Sequence[ipaddress.IPv4Network], transaction: Transaction) -> Site:
        self._store.database.exclude_others(transaction)
        subnet = self.settings.subnet or self._lasting_subnet(blocks, transaction)
        rows = transaction.execute("SELECT * FROM hosts WHERE kind = 'role'").fetchall()
        placed = {
            row.role: row
            for row in map(HostRow._make, rows)
            if ipaddress.ip_address(row.address) in subnet
        }
        patterns = {role: built.hostnames for role, built in self._decoys.roles.items()}
        addresses = {role: row.address for role, row in placed.items()}
        members = []
        for member in planning.plan_members(
            self._secret, subnet, patterns, self._decoys.appliances, addresses
        ):
            if member.kind == "role":
                row = placed.get(member.role) or self._place_role(member, transaction)
                member = member._replace(hostname=row.hostname)
            members.append(member._replace(host_key=self.host_key(member.address)))
        self._visited_edges = {
            row[0] for row in transaction.execute(_EDGES, ["%.0", "%.1", "%.255"]).fetchall()
        }
        self._warn_of_kept_personas(transaction)
        domain = self.settings.domain or planning.default_domain(self._secret)
        return Site(domain, subnet, tuple(members), self.settings.parsed_links, tuple(blocks))

    def _lasting_subnet(
        self, blocks: Sequence[ipaddress.IPv4Network], transaction: Transaction
    ) -> ipaddress.IPv4Network:
        if row := transaction.execute("SELECT value FROM meta WHERE name = 'subnet'").fetchone():
            return ipaddress.IPv4Network(row[0])
        subnet = planning.default_subnet(self._secret, blocks)
        transaction.execute("INSERT INTO meta VALUES ('subnet', ?)", [str(subnet)])
        return subnet

    def _place_role(self, member: Member, transaction: Transaction) -> HostRow:
        built, address = self._decoys.roles[member.role], member.address
        names = planning.hostnames(self._secret, address, built.hostnames)
        name = first_free(transaction, "hostname", names, self._decoys.appliances)
        row = HostRow(address, "role", member.role, built.spec, built.digest, name, address)
        put_host(transaction, row)
        return row

    def _warn_of_kept_personas(self, transaction: Transaction) -> None:
        select = "SELECT min(address), persona, role FROM hosts WHERE kind = 'front' GROUP BY 2, 3"
        for address, spec, name in transaction.execute(select).fetchall():
            if not (self._decoys.named(spec, name) or self._decoys.assigned_to(address)):
                logger.warning(
                    "Addresses that have been visited, such as %s, keep the persona %s; "
                    "to change one, name it in personas.at",
                    *(address, name),
                )
