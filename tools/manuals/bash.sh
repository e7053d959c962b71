# shellcheck shell=bash
# Completion for hotlens, made from its tables of options. It needs bash-completion.

# Sets `subcommands`, `arguments`, `valued` (the options that need a value) and `options` (what to
# offer for the value of each; after =, if only in the option's own word).
_hotlens_level() {
	case $1 in
	# @TABLES@
	esac
}

_hotlens_words() {
	mapfile -t COMPREPLY < <(compgen -P "${2-}" -W "$1" -- "${cur:${#2}}")
	__ltrim_colon_completions "$cur"
}

_hotlens_offer() {
	local earlier=${cur%"${cur##*,}"}
	case $1 in
	files*) _filedir ;;
	folders*) _filedir -d ;;
	users*) _hotlens_words "$(compgen -u)" '' ;;
	processes*) _hotlens_words "$(cd /proc && echo [0-9]*)" "$earlier" ;;
	events*) _hotlens_words "$("${words[0]}" list --raw-dump 2>/dev/null)" "$earlier" ;;
	words*) _hotlens_words "${1#words}" '' ;;
	list*) _hotlens_words "${1#list}" "$earlier" ;;
	esac
}

# The words from this one on are another program's. bash's own list is also split at = and :.
_hotlens_program() {
	local IFS='' offset=0 joined=''
	local before="${words[*]:0:$1}"
	while ((${#joined} < ${#before})); do joined+=${COMP_WORDS[offset++]}; done
	IFS=$' \t\n'
	_command_offset $offset
}

_hotlens() {
	local cur prev words cword split level='' subcommands='' arguments='' valued='' ended='' i
	local -A options
	_init_completion -s -n : || return
	_hotlens_level ''
	for ((i = 1; i < cword; i++)); do
		if [[ ! $ended && ${words[i]} == -* ]]; then
			[[ ${words[i]} != -- ]] || ended=yes
			[[ "$valued " != *" ${words[i]} "* ]] || ((i++))
		elif [[ "$subcommands " == *" ${words[i]} "* ]]; then
			level+=${level:+ }${words[i]}
			_hotlens_level "$level"
		elif [[ $arguments == program* ]]; then
			_hotlens_program $i
			return
		fi
	done
	local offer=${options[${prev:-none}]-}
	if [[ $split == true ]] || ((i > cword)); then
		_hotlens_offer "${offer#=}"
	elif [[ ! $ended && $cur == -* ]]; then
		_hotlens_words "${!options[*]}" ''
	elif [[ $offer == [a-z]* ]]; then
		_hotlens_offer "$offer"
	elif [[ $subcommands ]]; then
		_hotlens_words "$subcommands" ''
	elif [[ $arguments == program* ]]; then
		_hotlens_program "$cword"
	else
		_hotlens_offer "$arguments"
	fi
}

complete -F _hotlens hotlens
