# shellcheck shell=bash
# Completion of mcmctl for bash. mcmctl gives the candidates, and then ":0" if the word is a path.

# Passes on the variables that the words mention, exported or not.
_mcmctl_ask() {
    local __rest="$*" __variables=("MCMCTL_COMPLETE=at:$1") __name
    while [[ $__rest =~ \$\{?([A-Za-z_][A-Za-z0-9_]*)(.*) ]]; do
        __name=${BASH_REMATCH[1]} __rest=${BASH_REMATCH[2]}
        __variables=("$__name=${!__name-}" "${__variables[@]}")
    done
    env "${__variables[@]}" mcmctl -- "${@:2}" 2>/dev/null
}

_mcmctl() {
    local __piece __index __cursor=0 __words=() __joins='' __separator='^[=:@]+$'
    # bash splits --flag=value and arn:aws:eks into pieces, and replaces only the last, which is $2.
    for __index in "${!COMP_WORDS[@]}"; do
        __piece=${COMP_WORDS[__index]}
        if [[ $__index == "$COMP_CWORD" && $__piece == "$2"* && ! $__piece =~ $__separator ]]; then
            __piece=$2
        fi
        if [[ $__joins || $__piece =~ $__separator ]]; then
            __words[${#__words[@]} - 1]+=$__piece
        else
            __words+=("$__piece")
        fi
        [[ $__piece =~ $__separator ]] && __joins=yes || __joins=''
        [[ $__index == "$COMP_CWORD" ]] && __cursor=$((${#__words[@]} - 1))
    done

    local __line __kept=${__words[__cursor]%"$2"}
    COMPREPLY=()
    while IFS=$'\t' read -r __line _; do
        case $__line in
        :0)
            compopt -o filenames -o default 2>/dev/null
            while IFS= read -r __line; do COMPREPLY+=("$__line"); done < <(compgen -f -- "$2")
            ;;
        :4) ;;
        *)
            printf -v __line %q "${__line#"$__kept"}"
            COMPREPLY+=("$__line")
            ;;
        esac
    done < <(_mcmctl_ask "$__cursor" "${__words[@]}")
}

# bash before 4.4 cannot be kept from sorting.
complete -o bashdefault -o nosort -F _mcmctl mcmctl 2>/dev/null || complete -o bashdefault -F _mcmctl mcmctl
