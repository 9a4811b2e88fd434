package coordrecord

// AdminClientID is the one client that Kafka lets write to the internal topics. Millrace lets no other delete them.
const AdminClientID = "__admin_client"
