#!/bin/sh
# Runs a command under Open MPI on two "machines": network namespaces that only a virtual cable joins.
# All of it goes when the command ends. With --can, only says by its status whether that is allowed.
set -eu
case $1 in
  --can) exec unshare --net --mount --uts ip link add name one type veth peer name two ;;
  --inside) shift ;;
  10.9.0.2) # mpirun calls this script in place of ssh.
    shift
    exec ip netns exec second unshare --uts sh -c "hostname second; $*" ;;
  *) exec unshare --net --mount --uts sh "$0" --inside "$@" ;;
esac

hostname first
mount -t tmpfs none /run
ip netns add second
ip link add name cable type veth peer name cable netns second
for step in 'link set lo up' 'link set dev cable up'; do
  # shellcheck disable=SC2086
  ip $step && ip -n second $step
done
ip address add 10.9.0.1/24 dev cable
ip -n second address add 10.9.0.2/24 dev cable
exec mpirun -n 2 --host 10.9.0.1,10.9.0.2 --bind-to none --mca plm_rsh_agent "sh $0" \
  --mca btl self,tcp --mca btl_tcp_if_include cable --mca oob_tcp_if_include cable "$@"
