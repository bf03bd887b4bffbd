import pytest

from shellgames.kernel.limits import Limits
from tests.support.shell import open_shell


@pytest.mark.parametrize(
    "line",
    [
        "awk 'BEGIN{while(1);}'",
        "awk 'BEGIN{s=\"x\"; while(1) s=s s}'",
        "awk 'BEGIN{s=sprintf(\"%99999s\",1); while(1) a[i++]=s i}'",
        "awk 'BEGIN{$999999999=1}'",
        "sed ':a;ba' <<< x",
        "sed ':a;s/.*/&&/;ba' <<< x",
        "bc <<< 'while(1){}'",
        "bc <<< '9^9^9'",
        "bc -l <<< 'scale=999999;a(1)'",
        "grep -E '(a|aa)+$' <<< $(printf 'a%.0s' {1..200})b",
        "head -c 9G /dev/zero | sort",
        "yes | sort",
        "yes | tac",
        "tail /dev/zero",
        "od /dev/zero > /dev/null",
    ],
)
async def test_a_runaway_program_is_killed_and_the_shell_goes_on(line):
    shell = await open_shell(limits=Limits(cpu_seconds=0.3, memory_mb=8))
    assert "Killed" in await shell.run(line)
    assert await shell.run("echo $?") == "137\n"
    await shell.close()


async def test_endless_recursion_overflows_the_stack(shell):
    assert "Segmentation fault" in await shell.run("bc <<< 'define f(){return f()};f()'")


async def test_an_endless_script_ends_with_its_reader(shell):
    assert await shell.run("awk 'BEGIN{while(1) print ++i}' | sed 2q") == "1\n2\n"


async def test_strings_that_were_dropped_are_not_charged(shell):
    script = 'BEGIN{s=sprintf("%999999s",1); for(i=0;i<200;i++) t=s i; print length(t)}'
    assert await shell.run(f"awk '{script}'") == "1000002\n"
