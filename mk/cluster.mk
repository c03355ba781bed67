# Tuning on other machines.

folders.embed = $(RECORDS)
