// Who the reader is, and what they may do.

export const isOwn = ({ sender }) => sender === "user";
