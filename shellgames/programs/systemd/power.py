"""reboot and its kin. The machine always comes back, with all of its files."""

import asyncio
import re
import time

from shellgames.events import MachineChanged
from shellgames.programs.call import Call
from shellgames.programs.registry import program
from shellgames.programs.systemd.moments import parse_moment, timestamp
from shellgames.timeline.reading import text_of

HANG_UP_S = 0.3
SHUTDOWN_S = 3
_SCHEDULED = "shutdown.scheduled"
_NOTICE = "Shutdown scheduled for {}, use 'shutdown -c' to cancel.\n"


@program("reboot", "poweroff", "halt", options="f|force p|poweroff n d w no-wall reboot halt")
async def reboot(call: Call) -> int:
    machine = call.memory.machine
    if call.files.credentials.uid:
        method = "Reboot" if call.program == "reboot" or "r" in call.options else "PowerOff"
        call.write_error(f"Call to {method} failed: Access denied\n")
        return 1
    call.process.emit(MachineChanged("machine", machine.hostname, call.program))
    await asyncio.sleep(HANG_UP_S)
    for login in machine.visits:
        if not login.ended:
            machine.log_logout(login)
    machine.reboot(int(time.time()) + SHUTDOWN_S)
    name = text_of(call.files, "/etc/hostname").strip()
    if name != machine.hostname and re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII):
        machine.change_setting("kernel.hostname", name)
    call.process.context.kill_all()
    return 0


@program("shutdown", options="H|halt P|poweroff r|reboot h k c f F t= no-wall show")
async def shutdown(call: Call) -> int:
    """A later one is announced, and does not happen."""
    machine, when = call.memory.machine, (call.operands or ["+1"])[0]
    if "show" in call.options:
        scheduled = machine.settings.get(_SCHEDULED)
        call.write_error(_NOTICE.format(scheduled) if scheduled else "No scheduled shutdown.\n")
        return int(not scheduled)
    is_now = when in ("now", "+0", "0") and not call.options.last_of("k", "c")
    if is_now or call.files.credentials.uid:
        return await reboot(call)
    if (
        moment := parse_moment(when if ":" in when or when == "now" else f"+{when.lstrip('+')}min")
    ) is None:
        call.write_error(f"Failed to parse time specification: {when}\n")
        return 1
    scheduled = "" if "c" in call.options else timestamp(moment)
    machine.change_setting(_SCHEDULED, scheduled)
    call.process.emit(
        MachineChanged("machine", machine.hostname, f"shutdown {scheduled or 'cancelled'}")
    )
    call.write_error(_NOTICE.format(scheduled) * bool(scheduled))
    return 0
