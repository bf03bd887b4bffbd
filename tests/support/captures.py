"""Looking at what a farm has captured."""


def captured(farm):
    """Return each capture's event, with the content of its file."""
    events = [each for each in farm.events() if each.get("outfile")]
    return [(each, (farm.data_dir / each["outfile"]).read_bytes()) for each in events]


def on_disk(farm, payload):
    """Say whether the payload would be in `captures/` if the gateway were killed now."""
    for path in farm.data_dir.glob("captures/*"):
        try:
            if payload in path.read_bytes():
                return True
        except FileNotFoundError:  # a draft, which has just become a capture
            return on_disk(farm, payload)
    return False


def session_of(farm, connection):
    port = connection.get_extra_info("sockname")[1]
    return next(each["session"] for each in farm.events() if each["src_port"] == port)
