"""`make bench`: one job on evalfacts and on its peers."""
