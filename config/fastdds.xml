<?xml version="1.0" encoding="UTF-8"?>
<!-- For the process that publishes raw images: export FASTRTPS_DEFAULT_PROFILES_FILE=<this file>.
     Fast DDS's shared memory segment is 0.5 MB by default, so most of a frame is retransmitted. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shm</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shm</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
