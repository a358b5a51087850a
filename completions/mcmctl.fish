# Completion of mcmctl for fish. mcmctl gives the candidates, and then ":0" if the word is a path.

function __mcmctl_complete
    set -l __earlier (commandline --current-process --tokenize --cut-at-cursor)
    set -l __current (commandline --current-token --cut-at-cursor)

    # The variables that the words mention are passed on, exported or not.
    set -l __variables
    for __name in (string match --all --regex -- '(?<=\$)\w+' $__earlier)
        set --append __variables "$__name=$$__name"
    end
    set --append __variables MCMCTL_COMPLETE=at:(count $__earlier)
    set -l __lines (env $__variables mcmctl -- $__earlier "$__current" 2>/dev/null)

    if test "$__lines[-1]" = :0
        # fish offers paths for a command that it does not know. The path may be joined to its flag.
        set -l __flag (string match --regex -- '^(?:--[^=]*=|-[a-zA-Z]|)' "$__current")
        set -l __path (string sub --start (math (string length -- "$__flag") + 1) -- "$__current")
        printf '%s\n' "$__flag"(complete --do-complete "__mcmctl_unknown $__path")
    else
        string match --invert -- :4 $__lines
    end
end

complete --command mcmctl --keep-order --exclusive --arguments '(__mcmctl_complete)'
