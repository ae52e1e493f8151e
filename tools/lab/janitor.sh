#!/bin/bash
# Ends a lab once its owner has let go, however that came about.
#
# Usage: janitor.sh FOLDER LIFELINE PRESENCE
#
# Standard input is a pipe from the owner, who may send "keep SECONDS" and
# "logs" before closing it. Nodes live while descriptor LIFELINE is open, and
# hold the other end of PRESENCE while they live. This process also holds the
# machine's lab lock, so the next lab starts only when this one has gone.
folder=$1 lifeline=$2 presence=$3 seconds=0 logs=

trap '' HUP INT TERM
while read -r order value; do
    case $order in
    keep) seconds=$value ;;
    logs) logs=yes ;;
    esac
done

deadline=$((SECONDS + seconds))
trap 'deadline=0' TERM
while ((SECONDS < deadline)) && [ ! -e "$folder/stop" ]; do sleep 0.5; done

exec {lifeline}>&-
read -r -u "$presence"
[ "$logs" ] || rm -rf --one-file-system "$folder"
