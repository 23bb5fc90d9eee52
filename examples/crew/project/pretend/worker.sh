# Does what a coding agent would do with each task. The real prompt is on standard input.
set -e
echo "writing $THINKFN_CREW_TASK.sh"
sleep 1
case $THINKFN_CREW_TASK in
    hello) echo 'echo "Hello, $1."' >hello.sh ;;
    goodbye) echo 'echo "Goodbye, $1."' >goodbye.sh ;;
    visit) cat hello.sh goodbye.sh >visit.sh ;;
esac
git add --all
git commit --quiet --message "Add $THINKFN_CREW_TASK.sh"
