#!/usr/bin/env bash
# Runs forge for as many of Slurm's time limits as it takes, on whatever nodes each one gets.
#
#   sbatch --nodes=2-8 examples/slurm.sh model.bfm --data data.csv --out runs/big
#
# The arguments are those of `forge run` but for --stop-after, and --out must be on a shared file
# system. A turn must be longer than loading the data takes. If srun's
# default does not suit the MPI library, export SLURM_MPI_TYPE=pmix (Open MPI) or pmi2 (MPICH).
#
#SBATCH --job-name=forge
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the limit, every process of forge gets SIGUSR1 and stops with a checkpoint.
#SBATCH --signal=USR1@120

if [[ " $*" == *" --stop-after"* ]]; then
  echo "--stop-after would stop every turn, and the job would requeue for ever." >&2
  exit 2
fi

# The first time round there is no checkpoint, and --resume starts the run. srun must not kill
# the other processes when the first exits with 75, or that status would be lost.
srun --kill-on-bad-exit=0 --cpu-bind=none forge run --resume "$@"
status=$?

# 75 means stopped with a checkpoint. After any other failure, another turn would fail too.
if ((status == 75)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
