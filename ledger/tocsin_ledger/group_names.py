"""What a device group may be called. The name comes from strangers and becomes a folder's."""

GROUP_NAME = "^[a-z0-9][a-z0-9-]{0,31}$"
GROUP_RULE = "1 to 32 lower-case letters, digits and hyphens, with no hyphen first"
