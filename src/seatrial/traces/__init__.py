"""What other software recorded, as a Trace: `read` for exports, `messages` for chats."""
