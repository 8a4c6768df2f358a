// A job is a detached process with a folder, which holds its input, its output (the files 1 and 2) and its exit code.
// So a job outlives the request and the server that started it, and every request here is safe to repeat.
import { quote } from "../../../shell/quote.ts";
import { MB } from "../../provider.ts";
import { PROCESS_MARKER } from "../process-tree.ts";
import { KEPT, USER_ID } from "./image.ts";

export const JOBS = `${KEPT}/jobs`;
/** The most that one request moves. */
export const PIECE_BYTES = 8 * MB;
/** The marker of skillhost's own processes. */
const OWN = "skillhost";
const AS_USER = `env ${PROCESS_MARKER}=${OWN} setpriv --reuid=${USER_ID} --regid=${USER_ID} --clear-groups --no-new-privs`;

/** The input is a script, a NUL, and the script's stdin. Each piece is deleted once it is read, to give its room back. */
const FEED = `exec 3< <(exec 9<&-; for piece in in.*; do gzip -dc $piece; rm $piece; done); chmod 666 /dev/fd/3`;
const launch = (as: string): string =>
  `echo $BASHPID >group; [ ! -e cancelled ] && cd / &&
  exec setsid ${as} bash -c 'IFS= read -rd "" script && eval "$script"' <&3 3<&- 4>&- 5>&- 9<&-`;

/**
 * What a command leaves running may hold its pipes open. So a mark is sent down each when its shell exits, and the
 * output is what comes before the mark. The file `ending` keeps readers from taking the mark for output. A process
 * such as the tee in `exec > >(tee log)` first gets a moment to pass its output on.
 */
export function commandJob(maxBytes: number): string {
  return `${FEED}
    keep() { exec 3<&- 9<&-; stdbuf -o0 head -c ${maxBytes + 1024} >>$1; exec cat >/dev/null; }
    exec 4> >(keep 1); one=$!; exec 5> >(keep 2); two=$!; chmod 666 /dev/fd/4 /dev/fd/5
    kills() { grep -s '^oom_kill ' /sys/fs/cgroup/memory.events; }
    before=$(kills); (exec >&4 2>&5; ${launch(AS_USER)}); code=$?
    [ $code != 0 -a "$(kills)" != "$before" ] && limit=memory || limit=none
    for try in {1..15}; do kill -0 -- -$(<group) || break; sleep 0.02; done
    mark=end$RANDOM.$RANDOM.$RANDOM.$RANDOM; : >ending; printf $mark >&4; printf $mark >&5
    size() {
      until at=$(grep -aboFm1 $mark $1); do
        [ "$(</proc/$2/comm)" = bash ] || { at=$(stat -c %s $1); break; }
        sleep 0.01
      done
      echo \${at%%:*}
    }
    echo $code $limit $(size 1 $one) $(size 2 $two) >exit`;
}

/** A script may print a whole workspace, so it waits after each piece until that is read, and the piece's room is freed. */
export function scriptJob(asRoot: boolean): string {
  return `${FEED}; set -o pipefail
    (exec 2>>2; ${launch(asRoot ? "" : AS_USER)}) | while head -c ${PIECE_BYTES} >>1 || exit; do
      (( $(stat -c %s 1) == (size += ${PIECE_BYTES}) )) || exit 0
      until [ -e read.$size -o ! -e 1 ]; do sleep 0.02; done
      fallocate -p -l $size 1
    done
    echo $? none $(stat -c %s 1 2) >exit`;
}

/** The job holds a lock on its folder for as long as it runs. `lastPiece` is the name and content of its input's end. */
export function start(job: string, lastPiece: [string, Buffer]): string {
  return `exec 9<.
    if [ ! -e job ] && flock -w 1 9 && [ ! -e job ]; then
      printf %s ${lastPiece[1].toString("base64")} | base64 -d >${lastPiece[0]}
      printf %s ${quote(job)} >job; setsid -f bash job &>/dev/null
    fi; exec 9<&-`;
}

/**
 * Waits up to 15 seconds for the job's end or for output past the offsets. It prints a line with the exit code,
 * "running" or "lost", and with the limit that was met, and then a line of base64 for each stream.
 */
export function poll([one, two]: number[]): string {
  return `: >>1 >>2 ${one! > 0 && one! % PIECE_BYTES === 0 ? `>read.${one}` : ""}; exec 8<.; code=running limit=none
    for try in {1..60}; do
      if flock -sw 0.25 8; then
        read code limit one two 2>/dev/null <exit || { code=lost limit=none; read -d '' one two < <(stat -c %s 1 2); }
        break
      fi
      read -d '' one two < <(stat -c %s 1 2); [ -e ending ] && one=0 two=0
      (( one > ${one} || two > ${two} )) && break
    done
    piece() {
      (( $3 > $2 )) && dd if=$1 bs=1M iflag=skip_bytes,count_bytes status=none skip=$2 \\
        count=$(($3 - $2 < ${PIECE_BYTES} ? $3 - $2 : ${PIECE_BYTES})) | base64 -w0
      echo
    }
    echo $code $limit; piece 1 ${one} $one; piece 2 ${two} $two`;
}

/** Ends the job's group, and the processes that have left it and still bear its marker. They may fork meanwhile. */
export function kill(id: string): string {
  const script = `for try in {1..20}; do
    found=$(grep -slzx ${PROCESS_MARKER}=${id} /proc/[0-9]*/environ | cut -d/ -f3)
    kill -9 -- \${1:+-$1} $found; [ "$found" ] || break; done`;
  return `: >cancelled; ${AS_USER} bash -c ${quote(script)} bash $(cat group 2>/dev/null) 2>/dev/null`;
}

/** Prints a line, which is empty unless the user has a process that belongs to none of these commands. */
export function leftovers(running: Iterable<string>): string {
  const markers = `${PROCESS_MARKER}=(${[OWN, ...running].join("|")})`;
  return `echo $(${AS_USER} grep -sLzxE '${markers}' /proc/[0-9]*/environ | head -1)`;
}

/** Runs `body` in a job's folder, whatever shell the backend has. The first and last lines printed frame the answer. */
export function request(folder: string, body: string): string {
  return `bash <<'SKILLHOST'
{ export LC_ALL=C; umask 022; echo begin
  mkdir -p ${folder} && cd ${folder} && { ${body}
  }
  (( $(stat -f -c '%a * %S' ${KEPT}) < ${MB} )) && echo full || echo end
} </dev/null 2>/dev/null
SKILLHOST`;
}
