# Lets the model read only regular files that git tracks, since a job leaves credentials in untracked ones.
path=$(python3 -I -c 'import json, sys; print(json.load(sys.stdin)["tool_input"]["path"])') || exit 1
case $(git --literal-pathspecs ls-files --stage -- "$path") in
  100*) ;;
  *) echo "Only files that git tracks may be read." >&2; exit 2 ;;
esac
