# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Completion for plbctl. Commands and options come from its own --help, so they cannot go out of date.

_plbctl_words() {
    local program=${COMP_WORDS[0]} command=${COMP_WORDS[1]} current=$1 previous=$2
    if ((COMP_CWORD == 1)); then
        "$program" --help | sed -n 's/^  \([a-z-]*\) .*/\1/p'
        echo --help --version
    elif [[ $previous == --set ]]; then
        "$program" check-config /dev/null | awk -F'[][ ]' '/^\[/ { section = $2 } section && / = / { print section "." $1 "=" }'
    elif [[ $previous == --sort ]]; then
        echo tid name cpu run ipc migrations risk group lease reason gain namespace pod container unit
    elif [[ $current == -* ]]; then
        "$program" "$command" --help | sed -n 's/^  \(-., \)\?\(--[a-z-]*\).*/\2/p'
    elif [[ $command == model && $previous == model ]]; then
        echo show load reset
    fi 2>/dev/null
}

_plbctl() {
    local index current=${COMP_WORDS[COMP_CWORD]}
    COMPREPLY=()
    for ((index = 2; index < COMP_CWORD; index++)); do
        if [[ ${COMP_WORDS[index]} == -- ]]; then
            ((index + 1 == COMP_CWORD)) && mapfile -t COMPREPLY < <(compgen -c -- "$current")
            return 0
        fi
    done
    mapfile -t COMPREPLY < <(compgen -W "$(_plbctl_words "$current" "${COMP_WORDS[COMP_CWORD - 1]}")" -- "$current")
    [[ ${COMPREPLY[0]-} == *= ]] && compopt -o nospace 2>/dev/null
    return 0
}

complete -o default -F _plbctl plbctl
