"""What `install` puts in a cluster, and the Helm chart that is made from the same objects."""
