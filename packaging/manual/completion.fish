# Completions for hutch.

# Reads the words before the cursor, once for all the rules. The subcommand goes to __hutch_name,
# the words that are no options to __hutch_given, and a command for the sandbox to __hutch_inner.
function __hutch_read
    set -l line (commandline -pc | string collect)
    test "$line" = "$__hutch_line"; and return
    set -g __hutch_line $line
    set -g __hutch_name ''
    set -g __hutch_given
    set -g __hutch_inner
    set -g __hutch_dashes

    set -l is_value
    for word in (commandline -poc)[2..]
        if set -q is_value[1]
            set is_value
        else if set -q __hutch_inner[1]
            set -a __hutch_inner $word
        else if not set -q __hutch_dashes[1]; and string match -qr -- '^-.' $word
            test $word = --; and set __hutch_dashes 1
            contains -- $word $__hutch_valued; and set is_value 1
        else if contains -- $__hutch_name $__hutch_parents
            set __hutch_name (string trim -- "$__hutch_name $word")
        else if contains -- "$__hutch_name "(count $__hutch_given $word) $__hutch_command_places
            set __hutch_inner $word
        else
            set -a __hutch_given $word
        end
    end
end

function __hutch_in -a name
    __hutch_read
    test "$__hutch_name" = "$name"
end

function __hutch_takes_options -a name
    __hutch_in $name; and test -z "$__hutch_dashes$__hutch_inner"
end

function __hutch_after_dashes -a name
    __hutch_in $name; and set -q __hutch_dashes[1]
end

function __hutch_at -a place name
    __hutch_in $name; and test (count $__hutch_given next) -eq $place
end

function __hutch_from -a place name
    __hutch_in $name; and test (count $__hutch_given next) -ge $place
end

# Takes words, and sources with a colon before them.
function __hutch_offer
    set -l store (string match -- '/*' $XDG_STATE_HOME ~/.local/state)[1]/hutch/sandboxes
    set -l config (string match -- '/*' $XDG_CONFIG_HOME ~/.config)[1]/hutch
    if contains :command $argv; and test -n "$__hutch_dashes$__hutch_inner"
        set argv :command
    end
    for item in $argv
        set -l paths
        switch $item
            case :folders
                __fish_complete_directories (commandline -ct | string replace -r '^--[^=]*=' '')
            case :command
                # The command's own completions would run it, or a Makefile, outside the sandbox.
                # One that has none gets files.
                set -l words (set -q __hutch_inner[1]; and echo __hutch_no_command) (commandline -ct)
                complete --do-complete="$words"
            case :variables
                set -nx
            case :profiles
                set paths $config/profiles/*.yaml
                set paths (string replace -r -- '\.yaml$' '' $paths)
            case :sandboxes
                set paths $store/*
            case :sandbox_paths
                set paths $store/*
                set paths $paths:
            case :snapshots
                set paths $store/$__hutch_given[1]/snapshots/*
            case '*'
                echo $item
        end
        string replace -r -- '.*/' '' $paths
    end
end

complete -c hutch -f

# The build puts the tables here.
