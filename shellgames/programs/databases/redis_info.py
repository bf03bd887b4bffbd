"""What Redis's INFO says."""

from collections.abc import Mapping, Sequence

from shellgames.databases.redis.keyspace import Keyspace
from shellgames.memory.machine import Machine
from shellgames.personas.seeding import REDIS, redis_version


def info(
    machine: Machine, space: Keyspace, settings: Mapping[str, str], wanted: Sequence[str]
) -> str:
    state, draw = machine.services[REDIS], machine.decoy.draw
    uptime, used = int(space.now - state.started), 1_015_720 + 3 * len(space.stored().content)
    total, master = machine.persona.hardware.memory_mb << 20, settings["replicaof"].split()
    replica = (
        f"master_host:{master[0]} master_port:{master[-1]} master_link_status:down"
        if master
        else ""
    )
    sections = {
        "Server": f"redis_version:{redis_version(machine)} redis_git_sha1:00000000 "
        "redis_git_dirty:0 redis_build_id:e08dbad3e06f3fb redis_mode:standalone "
        f"os:Linux_{machine.kernel.release}_x86_64 "
        "arch_bits:64 multiplexing_api:epoll atomicvar_api:c11-builtin gcc_version:12.2.0 "
        f"process_id:{state.pid} process_supervised:systemd "
        f"run_id:{draw(f'run {state.pid}', 20).hex()} "
        f"tcp_port:6379 server_time_usec:{int(space.now * 1e6)} uptime_in_seconds:{uptime} "
        f"uptime_in_days:{uptime // 86_400} hz:10 configured_hz:10 "
        f"lru_clock:{int(space.now) % (1 << 24)} executable:/usr/bin/redis-server "
        "config_file:/etc/redis/redis.conf io_threads_active:0",
        "Clients": "connected_clients:1 cluster_connections:0 maxclients:10000 "
        "client_recent_max_input_buffer:20480 client_recent_max_output_buffer:0 blocked_clients:0 "
        "tracking_clients:0 clients_in_timeout_table:0",
        "Memory": f"used_memory:{used} used_memory_human:{used / 2**20:.2f}M "
        f"used_memory_rss:{used * 17} used_memory_rss_human:{used * 17 / 2**20:.2f}M "
        f"used_memory_peak:{used * 2} used_memory_peak_human:{used / 2**19:.2f}M "
        f"total_system_memory:{total} total_system_memory_human:{total / 2**30:.2f}G "
        f"maxmemory_policy:{settings['maxmemory-policy']} mem_allocator:jemalloc-5.3.0",
        "Persistence": "loading:0 async_loading:0 rdb_changes_since_last_save:0 "
        f"rdb_bgsave_in_progress:0 rdb_last_save_time:{int(space.now) // 3600 * 3600} "
        "rdb_last_bgsave_status:ok aof_enabled:0 aof_rewrite_in_progress:0",
        "Stats": f"total_connections_received:{uptime // 300} "
        f"total_commands_processed:{uptime // 9} "
        f"instantaneous_ops_per_sec:0 rejected_connections:0 expired_keys:{uptime // 2100} "
        f"evicted_keys:0 keyspace_hits:{uptime // 23} keyspace_misses:{uptime // 410}",
        "Replication": f"role:{'slave' if master else 'master'} {replica} connected_slaves:0 "
        f"master_failover_state:no-failover master_replid:{draw('replication', 20).hex()} "
        f"master_replid2:{'0' * 40} master_repl_offset:0 second_repl_offset:-1 "
        "repl_backlog_active:0 repl_backlog_size:1048576",
        "CPU": f"used_cpu_sys:{uptime * 0.000613:.6f} used_cpu_user:{uptime * 0.000887:.6f}",
        "Modules": "",
        "Cluster": "cluster_enabled:0",
        "Keyspace": " ".join(
            f"db{number}:keys={len(keys)},"
            f"expires={sum(bool(k[2]) for k in keys.values())},avg_ttl=0"
            for number, keys in enumerate(space.databases)
            if keys
        ),
    }
    names = {each.lower() for each in wanted} - {"all", "default", "everything"}
    texts = (
        "".join(f"{line}\r\n" for line in (f"# {title}", *lines.split()))
        for title, lines in sections.items()
        if not names or title.lower() in names
    )
    return "\r\n".join(texts).replace("os:Linux_", "os:Linux ").replace("_x86_64", " x86_64")
