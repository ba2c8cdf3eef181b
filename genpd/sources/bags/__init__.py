"""ROS 1 bags, ROS 2 databases and MCAP files, with no ROS installed."""
