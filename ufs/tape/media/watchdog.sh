# Kills the pipeline of the shell $1, on the system $2, if standard input ends
# without the order to leave. Descriptor 3 holds the pipeline's input open.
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
		# What reads the input belongs to the pipeline even if its parent is gone.
		[ "$dir/fd/0" -ef /proc/self/fd/3 ] && set -- "$1" "$shell" "$3"
		echo "${dir#/proc/} $2 $3 $1"
	done
}

# survey adds the members' children and the processes in the groups that they lead.
# It prints the members, newest first, and succeeds if none is new or still awake.
survey() {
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

# All are stopped before any is killed, as one's death is the end of the next one's
# input. A signal takes time to act, and another user's process may never stop.
members=$shell patience=20
while [ "$patience" -gt 0 ]; do
	kill -s STOP -- $members "-$shell"
	found=$(processes | survey) && break
	members=${found:-$members}
	patience=$((patience - 1))
done

# Children go first: the kernel wakes a stopped group that has lost its parent.
kill -s KILL -- $members "-$shell"
