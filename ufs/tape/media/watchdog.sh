# This script kills the pipeline of the shell with process ID $1 if standard input ends without the order "leave".
# $2 names the operating system. Descriptor 3 holds the pipeline's input open.
shell=$1 system=$2
trap '' HUP INT QUIT TERM

while read -r order; do
	case $order in
	close) exec 3>&- ;;
	leave) exit ;;
	esac
done

# processes prints the id, parent, group and state of each process.
processes() {
	if [ "$system" != linux ]; then
		/bin/ps -A -o pid= -o ppid= -o pgid= -o state=
		return
	fi
	# A small Linux system may have no ps.
	for dir in /proc/[0-9]*; do
		read -r stat <"$dir/stat" || continue
		case $stat in *") "*) set -- ${stat##*") "} ;; *) continue ;; esac
		# A process that reads the input belongs to the pipeline even if its parent is gone.
		[ "$dir/fd/0" -ef /proc/self/fd/3 ] && set -- "$1" "$shell" "$3"
		echo "${dir#/proc/} $2 $3 $1"
	done
}

# find_members reads the output of processes. It adds to the pipeline's members their children and the process groups
# that they lead. It prints the members, newest first, and succeeds if none is new and all have stopped.
find_members() {
	settled=true
	while read -r pid parent group state; do
		case " $members " in
		*" $pid "*) case $state in [RSIO]*) settled=false ;; esac ;;
		*" $parent "* | *" $group "*) members="$pid $members" settled=false ;;
		esac
	done
	echo "$members"
	$settled
}

# All members are stopped before any is killed, because killing one ends the input of the next. The loop repeats since
# a signal takes time to act, and it has a limit since another user's process may never stop.
members=$shell tries=20
while [ "$tries" -gt 0 ]; do
	kill -s STOP -- $members "-$shell"
	found=$(processes | find_members) && break
	members=${found:-$members}
	tries=$((tries - 1))
done

# Children are killed first, because the kernel resumes a stopped group that has lost its parent.
kill -s KILL -- $members "-$shell"
