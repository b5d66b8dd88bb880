"""The posterior probability that each constraint is wrong (`clp audit`)."""
