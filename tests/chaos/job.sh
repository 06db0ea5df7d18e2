# shellcheck shell=sh
# Usage: job.sh EXIT_CODE FIRST_EXIT_CODE FILE_BYTES LOG_BYTES SLEEP_SECONDS
# Shows a nonce as its process's name, and does nothing more until the witness has seen it.
set -e
read -r nonce </proc/sys/kernel/random/uuid
nonce=${nonce##*-}
printf %s "job$nonce" >/proc/self/comm
kill -STOP $$

echo "$MAYFLY_JOB_ID $MAYFLY_ATTEMPT $nonce"
for file in in/*/data in/*/*/data; do
    [ ! -f "$file" ] || head -n 1 "$file"
done
[ "$3" = 0 ] || yes "$nonce" | head -c "$3" >out/data
[ "$4" = 0 ] || yes "$nonce" | head -c "$4" >&2
[ "$5" = 0 ] || sleep "$5"
echo end
[ "$MAYFLY_ATTEMPT" != 1 ] || exit "$2"
exit "$1"
