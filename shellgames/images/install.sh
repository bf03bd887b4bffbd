# Runs in the jail, on a root into which the essential packages were only unpacked, or on one
# that it has run on before.
#
# The jail has one user. fakeroot lets the packages' scripts believe in the others, and remembers
# the owners that they give to files. faketime hides the moment of the build from what they write.
# eatmydata spares them their waits for the disk.
set -eu
build=/.build
key=$("$build"/usr/bin/faked-sysv)
export FAKEROOTKEY="${key%:*}" FAKEROOTDONTTRYCHOWN=1
export NO_FAKE_STAT=1 FAKETIME_DONT_FAKE_MONOTONIC=1 FAKETIME_DISABLE_SHM=1
export LD_PRELOAD="$(echo "$build"/usr/lib/*/libfakeroot/libfakeroot-sysv.so \
    "$build"/usr/lib/*/faketime/libfaketime.so.1 "$build"/usr/lib/*/libeatmydata.so)"
export DEBIAN_FRONTEND=noninteractive DEBCONF_NONINTERACTIVE_SEEN=true
exec 2>&1 </dev/null

dpkg() { command dpkg --force-unsafe-io --force-depends --force-confold --no-triggers "$@"; }

printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d
if [ -s /var/lib/dpkg/status ]; then
    . "$build/restore"
else
    ln -s mawk /usr/bin/awk
    : >/var/lib/dpkg/status
    : >/var/lib/dpkg/available
    for package in base-passwd base-files dpkg libc6 perl-base; do
        dpkg --install "$build/$package.deb"
    done
    rm /usr/bin/awk
    dpkg --install "$build/mawk.deb" "$build/debconf.deb"
    debconf-set-selections "$build/answers"
fi

# This takes long, so it goes on beside the later rounds. Triggers would renew one that is in /boot.
make_initrds() {
    for kernel in /boot/vmlinuz-*; do
        version=${kernel#*-}
        RESUME=none SOURCE_DATE_EPOCH=$(date +%s) \
            mkinitramfs -o "$build/initrd.img-$version" "$version"
    done
}

# A file for each round. What a package pre-depends on is set up in an earlier one.
making=
for round in "$build"/round-*; do
    dpkg --unpack $(cat "$round")
    INITRD=No dpkg --configure --pending
    case $round in *-boot) make_initrds & making=$! ;; esac
done
INITRD=No command dpkg --force-unsafe-io --triggers-only --pending
if [ "$making" ]; then
    wait $making
    mv "$build"/initrd.img-* /boot
fi
rm /usr/sbin/policy-rc.d
ln -sf ../proc/self/mounts /etc/mtab
update-alternatives --set awk /usr/bin/mawk # the one that our shell computes

env find / -xdev -printf '%m %U %G %p\0' >"$build/owners"
