"""What a user's code keeps across chats: saved JavaScript tools and one SQLite database."""
