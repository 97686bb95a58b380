# A scripted ACP agent, run as `sh agent.sh SCRIPT`. SCRIPT redefines the hooks, using the verbs.
# Beside SCRIPT it leaves `received`, with every line that it read, `pids`, and its marks.
notes=${1%/*}
echo $$ >>"$notes/pids"
session=s1 capabilities='{}' turn=0 asked=0

# Hooks. $id is the id of the request, and $line all of it.
on_start() { :; }
on_initialize() { reply "{\"protocolVersion\":1,\"agentCapabilities\":$capabilities}"; }
on_new() { open_session; }
on_prompt() { end; }
on_other() { fail -32601 "no $method here"; }
on_eof() { exit 0; }

# Verbs that write. Text goes between JSON's quotes as it is, so `\n` and `\u001b` work.
send() { printf '%s\n' "$1"; }
reply() { send "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$1}"; }
fail() { send "{\"jsonrpc\":\"2.0\",\"id\":$id,\"error\":{\"code\":$1,\"message\":\"$2\"${3:+,\"data\":$3}}}"; }
open_session() { reply "{\"sessionId\":\"$session\"}"; }
end() { reply "{\"stopReason\":\"${1:-end_turn}\"}"; }
# update JSON [META]
update() {
  send "{\"jsonrpc\":\"2.0\",\"method\":\"session/update\",\"params\":{\"sessionId\":\"$session\",\"update\":$1${2:+,\"_meta\":$2}}}"
}
# say TEXT [META]
say() { update "{\"sessionUpdate\":\"agent_message_chunk\",\"content\":{\"type\":\"text\",\"text\":\"$1\"}}" "$2"; }
think() { update "{\"sessionUpdate\":\"agent_thought_chunk\",\"content\":{\"type\":\"text\",\"text\":\"$1\"}}"; }
# tool ID MEMBERS, and likewise tool_update
tool() { update "{\"sessionUpdate\":\"tool_call\",\"toolCallId\":\"$1\",$2}"; }
tool_update() { update "{\"sessionUpdate\":\"tool_call_update\",\"toolCallId\":\"$1\",$2}"; }
# A chunk in two halves, with the text left to the script.
begin_chunk() { whole=$(say @); printf %s "${whole%@*}"; }
end_chunk() { whole=$(say @); send "${whole#*@}"; }
# fill KIB: that many KiB of `x`, with no line feed.
fill() { dd if=/dev/zero bs=1024 count="$1" 2>/dev/null | tr '\0' x; }
# repeat N COMMAND...: $i counts from 0.
repeat() {
  i=0 times=$1
  shift
  while [ $i -lt "$times" ]; do "$@"; i=$((i + 1)); done
}

# Permissions. Position and id mislead on purpose: only the kind says what an option does.
options='[{"optionId":"allow","name":"Always","kind":"allow_always"},{"optionId":"reject","name":"Never","kind":"reject_always"},{"optionId":"skip","name":"Not now","kind":"reject_once"},{"optionId":"once","name":"This time","kind":"allow_once"}]'
# request_permission ID [MEMBERS]
request_permission() {
  request session/request_permission "\"toolCall\":{\"toolCallId\":\"$1\"${2:+,$2}},\"options\":$options"
}
# ask ID [MEMBERS]: also waits, and sets $answer to the chosen option's id, or `cancelled`.
ask() {
  request_permission "$@"
  await '"outcome"'
  answer=$(member optionId)
  answer=${answer:-cancelled}
}

# request METHOD MEMBERS: any request about the session.
request() {
  asked=$((asked + 1))
  send "{\"jsonrpc\":\"2.0\",\"id\":$asked,\"method\":\"$1\",\"params\":{\"sessionId\":\"$session\",$2}}"
}
# call METHOD MEMBERS: also waits, and keeps the id of a new terminal in $terminal.
call() {
  request "$@"
  await "\"id\":$asked,"
  case $1 in terminal/create) terminal=$(member terminalId) ;; esac
}

# Verbs that wait, and that speak to the test.
receive() { IFS= read -r line && printf '%s\n' "$line" >>"$notes/received"; }
# await TEXT: reads up to a line that holds TEXT.
await() {
  while receive; do case $line in *"$1"*) return ;; esac; done
  on_eof
}
await_cancel() { await session/cancel; }
mark() { : >"$notes/$1"; }
await_mark() { while [ -d "$notes" ] && [ ! -e "$notes/$1" ]; do sleep 0.02 2>/dev/null || sleep 1; done; }
# Never reads or answers again.
hang() { await_mark never; exit 1; }
# Leaves a child that holds the agent's pipes and ignores TERM.
spawn_child() {
  (trap '' TERM; mark child; hang) &
  echo $! >>"$notes/pids"
  await_mark child
}

# member NAME: the first string or number of that name in $line.
member() {
  case $line in *"\"$1\":"*) value=${line#*"\"$1\":"}; value=${value#\"}; printf %s "${value%%[\",\}]*}" ;; esac
}

. "$1"
on_start
while receive; do
  id=$(member id) method=$(member method)
  case ${id:+$method} in
    '') ;;
    initialize) on_initialize ;;
    session/new) on_new ;;
    session/prompt) turn=$((turn + 1)); on_prompt ;;
    *) on_other ;;
  esac
done
on_eof
