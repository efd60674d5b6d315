#!/bin/bash
# Usage, in new network and UTS namespaces: two_hosts.sh WRAPPER LINE
#
# Makes this the host "near" and adds the host "far", with one link for MPI (10.77.0.x) and one for whyslow (10.77.1.x).
# Then runs LINE here. WRAPPER drops privileges. `./remote-shell far WORDS` runs a line there, as ssh would.
# Creating the file `cut` takes whyslow's link down.
set -eu
PATH=$PATH:/usr/sbin:/sbin
wrapper=$1
await() { until [ -e "$1" ]; do sleep 0.02; done; }
plug_in() {
  hostname "$1"
  ip link set dev lo up
  for net in 0 1; do
    ip address add "10.77.$net.$2/24" dev "$1$net"
    ip link set dev "$1$net" up
  done
}

if [ "$2" = --be-far ]; then
  echo $$ >far.new && mv far.new far.pid
  await linked
  plug_in far 2
  { await cut && ip link set dev far1 down; } &
  touch far.up
  await far.line
  exec $wrapper bash far.line
fi

cat >remote-shell <<'END'
#!/bin/bash
shift
echo "$*" >far.next && mv far.next far.line
END
chmod 755 remote-shell
# As an orphan, it descends from nothing that LINE starts.
(unshare --net --uts bash "$0" "$wrapper" --be-far &)
await far.pid
for net in 0 1; do
  ip link add name "near$net" type veth peer name "far$net" netns "$(cat far.pid)"
done
plug_in near 1
touch linked
await far.up
exec $wrapper bash -c "$2"
