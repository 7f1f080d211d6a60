# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_agy_hookd_global_optspecs
    string join \n config= data-dir= h/help V/version
end

function __fish_agy_hookd_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_agy_hookd_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_agy_hookd_using_subcommand
    set -l cmd (__fish_agy_hookd_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -s h -l help -d 'Print help'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -s V -l version -d 'Print version'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "run" -d 'Run the daemon in the foreground'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "watch" -d 'Print events as they happen, and run nothing'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "demo" -d 'Play a short scripted conversation, and show its events and hooks'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "init" -d 'Write a config with examples to uncomment, unless you have one'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "check" -d 'Find mistakes in the config, and show where each hook runs and which notifications you get'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "status" -d 'List the conversations, with those that need you first'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "jump" -d 'Go to the agy that needs you: a command for a key binding'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "wait" -d 'Wait until the running turn on this machine, or the next one, ends'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "test" -d 'Show a sample notification, or run your hooks on a sample event'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "history" -d 'Show recent events, and why each hook ran, failed or was skipped'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "doctor" -d 'Check the whole set-up, and say how to mend each fault'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "notify" -d 'Show the event on standard input as a notification: a command for a hook'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "pause" -d 'Skip your hooks and the notifications for a while, or only the notifications'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "resume" -d 'End any pause, and say how many runs of your hooks it skipped'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "import" -d 'Print a config that runs agy\'s Stop hooks where agy does not: after a deny, an Esc or an exit in mid-turn'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "service" -d 'Install, remove or check the user service'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "manual" -d 'Show the manual'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "completions" -d 'Print a completion script'
complete -c agy-hookd -n "__fish_agy_hookd_needs_command" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand run" -l events -d 'Take events from standard input, as `watch --json` prints them, instead of from agy\'s files' -r -f -a "-\t''"
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand run" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand run" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand run" -l service -d 'Run as the user service; `service install` sets this flag'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand run" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand watch" -l trace -d 'Also record what was read and decided in this file, for a bug report' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand watch" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand watch" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand watch" -l json -d 'One line of JSON for each event, as a hook reads it'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand watch" -l message -d 'Include the private field `message`'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand watch" -l tool-input -d 'Include the private field `tool_input`'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand watch" -l link -d 'Be a [[remote]] of another daemon, which sets this flag'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand watch" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand demo" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand demo" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand demo" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand init" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand init" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand init" -s h -l help -d 'Print help'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand check" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand check" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand check" -s h -l help -d 'Print help'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand status" -l format -d 'One line for a status bar, such as \'{waiting} waiting, {unseen} done\'' -r
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand status" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand status" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand status" -l json -d 'A JSON list of objects, each with an event\'s fields and five more'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand status" -l waybar -d 'One line of JSON for waybar, with text, tooltip and a class: waiting, failed, unreachable, unseen, running or idle'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand status" -l follow -d 'Print again at each change, until nothing reads the output'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand status" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand jump" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand jump" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand jump" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand wait" -l workspace -d 'Only a conversation in this folder, below it, or in the workspace that holds it, but not in another git checkout inside it' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand wait" -l timeout -d 'Give up after this long, such as 90s or 5m' -r
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand wait" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand wait" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand wait" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand test" -l hook -d 'Run only this hook, and for real: the sample\'s workspace is then the current folder' -r
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand test" -l reason -d 'The sample\'s reason; the default is the most usual one' -r
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand test" -l tool -d 'The sample\'s tool, such as run_command' -r
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand test" -l detail -d 'The sample\'s detail, such as \'git push\'' -r
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand test" -l file -d 'A file that the sample turn has changed; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand test" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand test" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand test" -l dry-run -d 'Run nothing, and show what would run, with its arguments and its folder'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand test" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand history" -s n -l limit -d 'Show only the newest N events; the default is 50, or with --since all' -r
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand history" -l since -d 'Only the events since this long ago, such as 1d or 2h' -r
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand history" -l event -d 'Only this event, such as waiting or turn_end:denied; repeat it for several' -r
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand history" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand history" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand history" -l json -d 'A JSON list of events, oldest first, each with `hooks`'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand history" -l failed -d 'Only events for which a hook failed, timed out or was dropped, with the last lines that it printed'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand history" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand doctor" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand doctor" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand doctor" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand notify" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand notify" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand notify" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand pause" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand pause" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand pause" -l notifications -d 'Silence only the notifications, and let your hooks run'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand pause" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand resume" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand resume" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand resume" -s h -l help -d 'Print help'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand import" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand import" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand import" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and not __fish_seen_subcommand_from install uninstall status print help" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and not __fish_seen_subcommand_from install uninstall status print help" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and not __fish_seen_subcommand_from install uninstall status print help" -s h -l help -d 'Print help'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and not __fish_seen_subcommand_from install uninstall status print help" -f -a "install" -d 'Start the daemon now, and at each login'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and not __fish_seen_subcommand_from install uninstall status print help" -f -a "uninstall" -d 'Stop the service, and remove what install wrote; the config and the history stay'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and not __fish_seen_subcommand_from install uninstall status print help" -f -a "status" -d 'Say whether the service is installed and running; exit 1 if it is not running'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and not __fish_seen_subcommand_from install uninstall status print help" -f -a "print" -d 'Print the unit file that install would write'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and not __fish_seen_subcommand_from install uninstall status print help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from install" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from install" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from install" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from uninstall" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from uninstall" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from uninstall" -s h -l help -d 'Print help'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from status" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from status" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from status" -s h -l help -d 'Print help'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from print" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from print" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from print" -s h -l help -d 'Print help'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from help" -f -a "install" -d 'Start the daemon now, and at each login'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from help" -f -a "uninstall" -d 'Stop the service, and remove what install wrote; the config and the history stay'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from help" -f -a "status" -d 'Say whether the service is installed and running; exit 1 if it is not running'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from help" -f -a "print" -d 'Print the unit file that install would write'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand service; and __fish_seen_subcommand_from help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand manual" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand manual" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand manual" -s h -l help -d 'Print help'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand completions" -l config -d 'The config, instead of the running daemon\'s or $XDG_CONFIG_HOME/agy-hookd/config.toml' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand completions" -l data-dir -d 'agy\'s data directory, instead of the running daemon\'s or the config\'s; repeat it for several' -r -F
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand completions" -s h -l help -d 'Print help'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "run" -d 'Run the daemon in the foreground'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "watch" -d 'Print events as they happen, and run nothing'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "demo" -d 'Play a short scripted conversation, and show its events and hooks'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "init" -d 'Write a config with examples to uncomment, unless you have one'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "check" -d 'Find mistakes in the config, and show where each hook runs and which notifications you get'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "status" -d 'List the conversations, with those that need you first'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "jump" -d 'Go to the agy that needs you: a command for a key binding'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "wait" -d 'Wait until the running turn on this machine, or the next one, ends'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "test" -d 'Show a sample notification, or run your hooks on a sample event'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "history" -d 'Show recent events, and why each hook ran, failed or was skipped'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "doctor" -d 'Check the whole set-up, and say how to mend each fault'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "notify" -d 'Show the event on standard input as a notification: a command for a hook'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "pause" -d 'Skip your hooks and the notifications for a while, or only the notifications'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "resume" -d 'End any pause, and say how many runs of your hooks it skipped'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "import" -d 'Print a config that runs agy\'s Stop hooks where agy does not: after a deny, an Esc or an exit in mid-turn'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "service" -d 'Install, remove or check the user service'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "manual" -d 'Show the manual'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "completions" -d 'Print a completion script'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and not __fish_seen_subcommand_from run watch demo init check status jump wait test history doctor notify pause resume import service manual completions help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and __fish_seen_subcommand_from service" -f -a "install" -d 'Start the daemon now, and at each login'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and __fish_seen_subcommand_from service" -f -a "uninstall" -d 'Stop the service, and remove what install wrote; the config and the history stay'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and __fish_seen_subcommand_from service" -f -a "status" -d 'Say whether the service is installed and running; exit 1 if it is not running'
complete -c agy-hookd -n "__fish_agy_hookd_using_subcommand help; and __fish_seen_subcommand_from service" -f -a "print" -d 'Print the unit file that install would write'
