"""groupadd, groupmod, groupdel and gpasswd."""

from shellgames.posix.errors import Failure, Unsupported, UsageError
from shellgames.programs.accounts import database as db
from shellgames.programs.accounts import users
from shellgames.programs.accounts.database import Database
from shellgames.programs.call import Call
from shellgames.programs.registry import program

GROUP_FILE_FAILURE = 10


@program(
    "groupadd",
    options="f|force g|gid= K|key= o|non-unique p|password= r|system",
    lacks="h R= P= U=",
    failure_status=users.BAD_SYNTAX,
    short_name=True,
)
async def groupadd(call: Call) -> int:
    name, wanted = users.sole_operand(call), call.options.get("g")
    if wanted is not None and not db.is_id(wanted):
        raise Failure(f"invalid group ID '{wanted}'", users.BAD_ARGUMENT)
    if not db.is_name(name):
        raise Failure(f"'{name}' is not a valid group name", users.BAD_ARGUMENT)
    if call.memory.accounts.group(name):
        if "f" in call.options:
            return 0
        raise Failure(f"group '{name}' already exists", users.NAME_IN_USE)
    if wanted and call.memory.accounts.group(int(wanted)) and "o" not in call.options:
        if "f" not in call.options:
            raise Failure(f"GID '{wanted}' already exists", users.ID_IN_USE)
        wanted = None
    database = Database.locked(call, "/etc/group", GROUP_FILE_FAILURE)
    gid = int(wanted) if wanted else db.next_id(database.group.ids(), system="r" in call.options)
    database.add_group(name, gid)
    database.save(name, "added", "group")
    return 0


@program(
    "groupmod",
    options="g|gid= n|new-name= o|non-unique",
    lacks="a h p= R= P= U=",
    failure_status=users.BAD_SYNTAX,
    short_name=True,
)
async def groupmod(call: Call) -> int:
    name, accounts = users.sole_operand(call), call.memory.accounts
    if (group := Database(call).group.get(name)) is None:
        raise Failure(f"group '{name}' does not exist", users.NOT_FOUND)
    old_id = group[db.GROUP_ID]
    new_name, new_id = call.options.get("n", name), call.options.get("g", old_id)
    if not db.is_id(new_id):
        raise Failure(f"invalid group ID '{new_id}'", users.BAD_ARGUMENT)
    if new_id != old_id and accounts.group(int(new_id)) and "o" not in call.options:
        raise Failure(f"GID '{new_id}' already exists", users.ID_IN_USE)
    if not db.is_name(new_name):
        raise Failure(f"invalid group name '{new_name}'", users.BAD_ARGUMENT)
    if new_name != name and accounts.group(new_name):
        raise Failure(f"group '{new_name}' already exists", users.NAME_IN_USE)
    database = Database.locked(call, "/etc/group", GROUP_FILE_FAILURE)
    if row := database.group.get(name):
        row[db.NAME], row[db.GROUP_ID] = new_name, new_id
    if row := database.gshadow.get(name):
        row[db.NAME] = new_name
    for account in database.passwd.rows:
        if account[db.GID] == old_id:
            account[db.GID] = new_id
    database.save(new_name, "changed", "group")
    return 0


@program(
    "groupdel",
    options="f|force",
    lacks="h R= P=",
    failure_status=users.BAD_SYNTAX,
    short_name=True,
)
async def groupdel(call: Call) -> int:
    name, database = users.sole_operand(call), Database(call)
    if (group := database.group.get(name)) is None:
        raise Failure(f"group '{name}' does not exist", users.NOT_FOUND)
    if (user := database.primary_user(group)) and "f" not in call.options:
        raise Failure(f"cannot remove the primary group of user '{user}'", users.USER_BUSY)
    database = Database.locked(call, "/etc/group", GROUP_FILE_FAILURE)
    database.remove_group(name)
    database.save(name, "removed", "group")
    return 0


@program(
    "gpasswd",
    options="a|add= d|delete= M|members=",
    lacks="h Q= r R A=",
    failure_status=users.BAD_SYNTAX,
    short_name=True,
)
async def gpasswd(call: Call) -> int:
    name, database = users.sole_operand(call), Database(call)
    if not call.options.given:
        raise Unsupported("Permission denied.")
    if len(call.options.given) > 1:
        raise UsageError("")
    action, value = call.options.given[0]
    named = [user for user in value.split(",") if user]
    for user in named if action != "d" else ():
        if database.passwd.get(user) is None:
            raise Failure(f"user '{user}' does not exist", users.BAD_ARGUMENT)
    if (group := database.group.get(name)) is None:
        raise Failure(f"group '{name}' does not exist in /etc/group", users.BAD_ARGUMENT)
    if call.files.credentials.uid:
        raise Failure("Permission denied.", 1)
    if action == "a":
        await call.print(f"Adding user {value} to group {name}")
        database.join(value, group)
    elif action == "d":
        await call.print(f"Removing user {value} from group {name}")
        if value not in db.members(group):
            raise Failure(f"user '{value}' is not a member of '{name}'", users.BAD_ARGUMENT)
        database.leave(value, group)
    else:
        database.set_members(name, named)
    database.save(name, "members changed", "group")
    return 0
