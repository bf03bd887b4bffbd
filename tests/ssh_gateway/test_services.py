"""Database servers, reached across the site and with other views' passwords."""

from tests.support.site import AS_DEPLOY, member, shown


async def test_the_billing_password_in_env_works_from_another_host(decoy):
    db, desk = (member(decoy, role).hostname for role in ("db", "workstation"))
    query = f'psql -h {db} -U billing_app billing -Atc \\\\\\"table accounts limit 1\\\\\\"'
    hops = f'ssh {db} "ssh {desk} \\"PGPASSWORD=$BILLING_DB_PASSWORD {query}\\""'
    assert (await shown(decoy, f". /var/www/shop/.env; {hops}", **AS_DEPLOY)).startswith("1|")
    refused = await shown(decoy, f"BILLING_DB_PASSWORD=x; {hops}", **AS_DEPLOY)
    assert 'password authentication failed for user "billing_app"' in refused


async def test_a_password_from_another_view_opens_the_shop_and_names_its_thief(decoy):
    env = await shown(decoy, "sed -n s/^DB_PASSWORD=//p /var/www/shop/.env", source="127.0.0.2")
    login = f"mysql -ushop -p{env.strip()} shop -Ne 'select count(*) from admins'"
    assert await shown(decoy, login, source="127.0.0.3") == "3\n"
    used = await decoy.event("shellgames.bait.used")
    assert (used["service"], used["read_by"], used["accepted"]) == ("mariadb", "127.0.0.2", True)
